#include "tests/fault/lifetimes/model.h"

#include <string.h>

enum { SMALLEST_MAPPED = 16 << 10 }; /* bytes; anything less is copied, and pins nothing */

/* An order as it is being applied. */
typedef struct turn {
    model *world;
    const puppet_order *order;
    model_process *doer;
    model_slot *operand;
    model_slot result; /* for the target */
    uint64_t version;
} turn;

/* What a reference stands for: a handle, a name, or both. */
typedef struct referent {
    int handle;
    model_name *name;
} referent;

/* ---- Things ---- */

static int new_buffer(model *world, pattern value) {
    world->buffers[++world->last_buffer] = value;
    return world->last_buffer;
}

static int plus_one(model *world, int buffer) {
    return new_buffer(world,
                      (pattern){world->buffers[buffer].count, world->buffers[buffer].seed + 1});
}

static int new_handle(model *world, int buffer) {
    world->handles[++world->last_handle].buffer = buffer;
    return world->last_handle;
}

static int name_of(const model *world, int handle) {
    for (int name = 0; name < NAMES; name++) {
        for (int i = 0; i < MEMBERS; i++) {
            if (world->names[name].handles[i] == handle) {
                return name;
            }
        }
    }
    return NO_NAME;
}

static void collect(model *world) {
    for (int handle = 1; handle <= world->last_handle; handle++) {
        bool lives = name_of(world, handle) != NO_NAME;
        for (int process = 0; process < PROCESSES; process++) {
            lives |= world->handles[handle].holds[process].number != 0;
        }
        if (!lives) {
            world->handles[handle].buffer = 0;
        }
    }
}

static void end_hold(model_handle *handle, int number) {
    for (int process = 0; process < PROCESSES; process++) {
        if (handle->holds[process].number == number) {
            handle->holds[process] = (model_hold){0};
        }
    }
}

static void end_session(model *world, int process) {
    for (int handle = 1; handle <= world->last_handle; handle++) {
        world->handles[handle].holds[process] = (model_hold){0};
    }
    world->processes[process].session = 0;
    world->processes[process].variable = (model_name){UNUSED};
}

int model_find_handle(const model *world, const char *text) {
    int handle = world->last_handle;
    while (handle && strcmp(world->handles[handle].text, text) != 0) {
        handle--;
    }
    return handle;
}

static td_status resolve(model *world, const char *reference, referent *out_referent) {
    referent meant = {model_find_handle(world, reference)};
    for (int name = 0; name < NAMES; name++) {
        model_name *named = &world->names[name];
        size_t size = strlen(name_texts[name]);
        if (named->kind == UNUSED || strncmp(reference, name_texts[name], size) != 0) {
            continue;
        }
        if (!reference[size]) {
            *out_referent = (referent){named->kind == TENSOR ? named->handles[0] : 0, named};
            return TD_OK;
        }
        meant.handle =
            named->kind == BUNDLE ? named->handles[reference[size + 1] - *key_texts[0]] : 0;
    }
    int name = name_of(world, meant.handle);
    *out_referent = (referent){meant.handle, name == NO_NAME ? NULL : &world->names[name]};
    return world->handles[meant.handle].buffer ? TD_OK : TD_NOT_FOUND;
}

static td_status read_referent(const model *world, referent meant, int *out_buffer) {
    if (meant.name && meant.name->kind == VARIABLE) {
        *out_buffer = meant.name->buffer;
        return *out_buffer ? TD_OK : TD_FAILED_PRECONDITION;
    }
    *out_buffer = world->handles[meant.handle].buffer;
    return *out_buffer ? TD_OK : TD_INVALID_ARGUMENT; /* a bundle */
}

/* ---- Slots ---- */

static model_slot hold(turn *now, int handle) {
    model_hold *own = &now->world->handles[handle].holds[now->order->process];
    if (own->count++ == 0) {
        own->number = ++now->world->last_number;
    }
    return (model_slot){HAS_TENSOR, now->doer->session, handle, own->number};
}

static void hold_new_handle(turn *now, int buffer) {
    now->result = hold(now, new_handle(now->world, buffer));
    now->world->handles[now->result.handle].creators_hold = now->result.hold;
}

static void give_contents(model *world, model_slot *slot, int buffer) {
    slot->is_readable = true;
    slot->value = world->buffers[buffer];
    if (slot->value.count * sizeof(int32_t) >= SMALLEST_MAPPED) {
        slot->pin = ++world->last_number;
        slot->pinned_buffer = buffer;
    }
}

static void replace(turn *now, int index, model_slot with) {
    model_slot *old = &now->doer->slots[index % SLOTS];
    model_hold *own = &now->world->handles[old->handle].holds[now->order->process];
    if (old->hold && old->hold == own->number && --own->count == 0) {
        own->number = 0;
    }
    *old = with;
}

static void inherit(model_process *child, const model_process *parent) {
    *child = (model_process){.is_alive = true};
    memcpy(child->slots, parent->slots, sizeof child->slots);
    for (model_slot *slot = child->slots; slot < child->slots + SLOTS; slot++) {
        if (slot->is_unclaimed) { /* its pages stay the parent's alone */
            *slot = (model_slot){HAS_DRAFT, .value = slot->value, .is_spent = true};
        }
    }
}

/* ---- Inputs ---- */

static td_status send_draft(turn *now, int *out_buffer) {
    model_slot *draft = now->operand;
    if (draft->is_spent) {
        return TD_FAILED_PRECONDITION;
    }
    draft->is_spent = true;
    if (draft->pin && draft->session == now->doer->session) {
        draft->is_unclaimed = false;
        now->world->buffers[draft->pinned_buffer] = draft->value;
        *out_buffer = draft->pinned_buffer;
    } else {
        *out_buffer = new_buffer(now->world, draft->value);
    }
    return TD_OK;
}

static td_status send_tensor(turn *now, int *out_buffer) {
    const model_slot *tensor = now->operand;
    bool goes_by_handle =
        tensor->handle && (tensor->session == now->doer->session || !tensor->is_readable);
    *out_buffer = goes_by_handle ? now->world->handles[tensor->handle].buffer
                                 : new_buffer(now->world, tensor->value);
    return *out_buffer ? TD_OK : TD_NOT_FOUND;
}

static td_status send_input(turn *now, int *out_buffer) {
    if (now->order->source == FROM_FRESH) {
        *out_buffer = new_buffer(now->world, now->order->fresh);
        return TD_OK;
    }
    if (now->order->source == FROM_OPERAND) {
        return (now->operand->kind == HAS_DRAFT ? send_draft : send_tensor)(now, out_buffer);
    }
    referent meant;
    TD_TRY(resolve(now->world, now->order->reference, &meant));
    return read_referent(now->world, meant, out_buffer);
}

/* ---- Verbs ---- */

static td_status open_name(turn *now, name_kind kind, model_name **out_name) {
    int index = now->order->name;
    model_name *name = index == NO_NAME ? &now->doer->variable : &now->world->names[index];
    if (name->kind != UNUSED && name->kind != kind) {
        return TD_ALREADY_EXISTS;
    }
    name->kind = kind;
    *out_name = name;
    return TD_OK;
}

static td_status put(turn *now, int buffer) {
    model_name nameless, *name = &nameless;
    TD_TRY(now->order->name == NO_NAME ? TD_OK : open_name(now, TENSOR, &name));
    if (now->order->verb == PUT_AND_LEAVE) {
        name->handles[0] = new_handle(now->world, buffer);
        return TD_OK;
    }
    hold_new_handle(now, buffer);
    name->handles[0] = now->result.handle;
    if (now->order->verb == PUT_TO_EXPIRE) {
        *name = (model_name){UNUSED};
    }
    return TD_OK;
}

static td_status get(turn *now, referent meant) {
    int buffer;
    TD_TRY(read_referent(now->world, meant, &buffer));
    if (meant.handle) {
        now->result = hold(now, meant.handle);
    } else {
        hold_new_handle(now, buffer);
    }
    return TD_OK;
}

static td_status map(turn *now) {
    const model_slot *tensor = now->operand;
    now->result = (model_slot){now->order->verb == MAP ? HAS_VIEW : HAS_PRIVATE_VIEW,
                               .is_readable = true, .value = tensor->value, .pin = tensor->pin,
                               .pinned_buffer = tensor->pinned_buffer};
    if (tensor->is_readable) {
        return TD_OK;
    }
    if (tensor->session != now->doer->session) {
        return TD_UNAVAILABLE;
    }
    int buffer = now->world->handles[tensor->handle].buffer;
    give_contents(now->world, &now->result, buffer);
    return buffer ? TD_OK : TD_NOT_FOUND;
}

static td_status give_up(turn *now, referent meant) {
    if (!meant.handle) {
        return TD_INVALID_ARGUMENT;
    }
    model_handle *handle = &now->world->handles[meant.handle];
    int own = handle->holds[now->order->process].number;
    end_hold(handle, own ? own : handle->creators_hold);
    return TD_OK;
}

static td_status delete_for_everyone(model *world, referent meant) {
    if (meant.handle && meant.name && meant.name->kind == BUNDLE) {
        return TD_FAILED_PRECONDITION;
    }
    model_name nameless = {TENSOR, {meant.handle}}, *name = meant.name ? meant.name : &nameless;
    for (int i = 0; i < MEMBERS; i++) {
        memset(world->handles[name->handles[i]].holds, 0, sizeof world->handles->holds);
    }
    *name = (model_name){UNUSED};
    return TD_OK;
}

static td_status use_variable(turn *now, int input) {
    model_name *variable;
    TD_TRY(open_name(now, VARIABLE, &variable));
    if (now->order->verb == ASSIGN) {
        variable->buffer = input;
    } else if (!variable->buffer) {
        return TD_FAILED_PRECONDITION;
    } else if (now->order->verb == BUMP) {
        variable->buffer = plus_one(now->world, variable->buffer);
    } else {
        hold_new_handle(now, variable->buffer);
    }
    return TD_OK;
}

static td_status publish(turn *now, int input) {
    const puppet_order *order = now->order;
    if (order->verb == PUBLISH_IF && order->version != now->world->names[order->name].version) {
        return TD_ABORTED;
    }
    model_name *bundle;
    TD_TRY(open_name(now, BUNDLE, &bundle));
    now->version = bundle->version + 1;
    *bundle = (model_name){BUNDLE, {new_handle(now->world, input)}, now->version};
    for (int i = 1; i < order->member_count; i++) {
        pattern value = {order->fresh.count, order->fresh.seed + i};
        bundle->handles[i] = new_handle(now->world, new_buffer(now->world, value));
    }
    return TD_OK;
}

static model_slot hold_member(turn *now, int handle) {
    model_slot member = hold(now, handle);
    give_contents(now->world, &member, now->world->handles[handle].buffer);
    return member;
}

static td_status get_bundle(turn *now) {
    const puppet_order *order = now->order;
    const model_name *bundle = &now->world->names[order->name];
    if (bundle->kind != UNUSED && bundle->kind != BUNDLE) {
        return TD_INVALID_ARGUMENT;
    }
    now->doer->wait = *order;
    now->doer->is_waiting = order->verb == WAIT && bundle->version <= order->version;
    if (now->doer->is_waiting || bundle->kind == UNUSED) {
        return TD_NOT_FOUND;
    }
    now->version = bundle->version;
    model_slot members[MEMBERS];
    int count = 0;
    for (; count < MEMBERS && bundle->handles[count]; count++) {
        members[count] = hold_member(now, bundle->handles[count]);
    }
    for (int i = 1; i < count; i++) {
        replace(now, order->target + i, members[i]);
    }
    now->result = count ? members[0] : now->result;
    return TD_OK;
}

/* The verbs that cannot fail. */
static void act_surely(turn *now, int input) {
    model *world = now->world;
    const puppet_order *order = now->order;
    switch (order->verb) {
    case SPAWN:
        now->doer->is_alive = true;
        break;
    case FORK:
        inherit(&world->processes[order->child], now->doer);
        break;
    case KILL:
        end_session(world, order->process);
        *now->doer = (model_process){0};
        break;
    case CONNECT:
        now->doer->session = ++world->last_number;
        break;
    case DISCONNECT:
        end_session(world, order->process);
        break;
    case DRAFT:
        now->result = (model_slot){HAS_DRAFT, now->doer->session};
        give_contents(world, &now->result, new_buffer(world, order->fresh));
        now->result.is_unclaimed = now->result.pin != 0;
        break;
    case SCRIBBLE:
        now->operand->value.seed = order->fresh.seed;
        now->operand->is_readable = true;
        break;
    case MAKE_RAW:
        now->operand->hold = 0;
        break;
    case RUN_TO_HANDLE:
        hold_new_handle(now, plus_one(world, input));
        break;
    case RUN_TO_VALUE:
        now->result.kind = HAS_TENSOR;
        give_contents(world, &now->result, plus_one(world, input));
        break;
    default:
        replace(now, order->operand, (model_slot){EMPTY});
    }
}

static td_status act(turn *now) {
    int uses = verbs[now->order->verb].uses, input = 0;
    TD_TRY(uses & USES_INPUT ? send_input(now, &input) : TD_OK);
    referent meant = {0};
    TD_TRY(uses & USES_REFERENCE ? resolve(now->world, now->order->reference, &meant) : TD_OK);
    switch (now->order->verb) {
    case PUT:
    case PUT_AND_LEAVE:
    case PUT_TO_EXPIRE:
        return put(now, input);
    case GET:
        return get(now, meant);
    case MAP:
    case MAP_PRIVATE:
        return map(now);
    case GIVE_UP:
        return give_up(now, meant);
    case DELETE:
        return delete_for_everyone(now->world, meant);
    case RUN_AND_FAIL:
        return TD_INVALID_ARGUMENT;
    case ASSIGN:
    case BUMP:
    case READ_VARIABLE:
        return use_variable(now, input);
    case PUBLISH:
    case PUBLISH_IF:
        return publish(now, input);
    case GET_BUNDLE:
    case WAIT:
        return get_bundle(now);
    default:
        act_surely(now, input);
        return TD_OK;
    }
}

prediction model_apply(model *world, const puppet_order *order) {
    model_process *doer = &world->processes[order->process];
    turn now = {world, order, doer, &doer->slots[order->operand]};
    td_status status = act(&now);
    if (status == TD_OK && order_uses(order) & USES_TARGET) {
        replace(&now, order->target, now.result);
    }
    collect(world);
    return (prediction){status, now.version, now.result.handle};
}

bool model_wakes(const model *world, int process) {
    const model_process *waiter = &world->processes[process];
    return waiter->is_waiting && world->names[waiter->wait.name].version > waiter->wait.version;
}

/* ---- Fair use ---- */

static bool suits(order_verb verb, slot_kind operand) {
    switch (verb) {
    case RELEASE:
        return operand != EMPTY;
    case SCRIBBLE:
        return operand == HAS_DRAFT || operand == HAS_PRIVATE_VIEW;
    default:
        return operand == HAS_TENSOR || (operand == HAS_DRAFT && verbs[verb].uses & USES_INPUT);
    }
}

static bool takes_no_name(order_verb verb) {
    return verb == PUT || verb == ASSIGN || verb == BUMP || verb == READ_VARIABLE;
}

bool model_allows(const model *world, const puppet_order *order) {
    const model_process *doer = &world->processes[order->process];
    int uses = order_uses(order);
    if (!doer->is_alive || doer->is_waiting) {
        return order->verb == (doer->is_alive ? KILL : SPAWN);
    }
    return order->verb != SPAWN && (order->verb != CONNECT || !doer->session) &&
           (order->verb != FORK || !world->processes[order->child].is_alive) &&
           (!(uses & USES_SESSION) || doer->session) &&
           (!(uses & USES_NAME) || order->name != NO_NAME || takes_no_name(order->verb)) &&
           (!(uses & USES_OPERAND) || suits(order->verb, doer->slots[order->operand].kind));
}

/* ---- Counters ---- */

/* Slots of one process share a pin, and a forked child has its own copy. */
static uint64_t count_pins(const model_slot slots[SLOTS], bool *is_reached) {
    uint64_t count = 0;
    for (int i = 0; i < SLOTS; i++) {
        int first = 0;
        while (slots[first].pin != slots[i].pin) {
            first++;
        }
        count += slots[i].pin && first == i;
        is_reached[slots[i].pinned_buffer] = true;
    }
    return count;
}

model_counters model_count(const model *world) {
    model_counters counters = {0};
    bool is_reached[MOST_THINGS] = {false};
    for (int handle = 1; handle <= world->last_handle; handle++) {
        counters.handles += world->handles[handle].buffer != 0;
        is_reached[world->handles[handle].buffer] = true;
    }
    for (const model_name *name = world->names; name < world->names + NAMES; name++) {
        counters.names += name->kind != UNUSED;
        counters.bundles += name->kind == BUNDLE;
        counters.variables += name->kind == VARIABLE;
        is_reached[name->buffer] = true;
    }
    for (int i = 0; i < PROCESSES; i++) {
        const model_process *process = &world->processes[i];
        counters.sessions += process->session != 0;
        counters.calls_under_way += process->is_waiting;
        counters.variables += process->variable.kind == VARIABLE;
        counters.pins += count_pins(process->slots, is_reached);
        is_reached[process->variable.buffer] = true;
    }
    counters.bytes_in_use = counters.sessions * GRAPH_BYTES;
    for (int buffer = 1; buffer <= world->last_buffer; buffer++) {
        counters.bytes_in_use +=
            is_reached[buffer] * world->buffers[buffer].count * sizeof(int32_t);
    }
    return counters;
}
