#include "tests/fault/lifetimes/puppet.h"

#include "tests/integration/child.h"
#include "tests/integration/tensors.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* At most one is set. */
typedef struct slot {
    td_tensor *tensor;
    td_view view;
    td_draft *draft;
    size_t draft_count;
} slot;

typedef struct variable_nodes {
    td_output *assign, *bump, *handle;
} variable_nodes;

/* What this process has, if it is a puppet. */
static struct {
    int socket;
    slot slots[SLOTS];
    td_session *session;
    increment adder;
    td_output *misfit;
    variable_nodes variables[NAMES + 1];
    int32_t *arrays[MEMBERS];
} self = {-1};

/* Where each new puppet calls, whoever forked it. */
static struct {
    int socket;
    struct sockaddr_un address;
    socklen_t size;
} door;

/* ---- Sessions ---- */

static variable_nodes build_variable(int name, td_output *one) {
    td_graph *graph = self.adder.graph;
    td_output *variable =
        name == NO_NAME ? td_variable(graph, "own", TD_INT32, -1, NULL)
                        : td_shared_variable(graph, CONTAINER, name_texts[name] + sizeof CONTAINER,
                                             TD_INT32, -1, NULL);
    td_output *shape = td_apply(graph, "Shape", NULL, TD_OUTPUTS(variable), 0, NULL);
    return (variable_nodes){td_apply(graph, "Assign", NULL, TD_OUTPUTS(variable, self.adder.x),
                                     TD_ATTRIBUTES(td_attribute_bool("validate_shape", false))),
                            td_assign_add(variable, td_fill(shape, one)),
                            td_get_session_handle_op(variable)};
}

static void open_session(bool with_rings) {
    setenv("TENSORD_RINGS", with_rings ? "1" : "0", 1);
    self.session = connect_again();
    self.adder = increment_create(self.session);
    self.misfit = td_after(td_reshape(self.adder.y, td_ints(self.adder.graph, TD_SHAPE(7))),
                           TD_OUTPUTS(self.adder.handle));
    td_output *one = td_scalar(self.adder.graph, TD_INT32, 1);
    for (int name = 0; name <= NO_NAME; name++) {
        self.variables[name] = build_variable(name, one);
    }
    assert_ok(td_run(self.adder.graph, TD_STEP(TD_TARGETS(one)), NULL)); /* sends the graph */
}

static void close_session(void) {
    if (self.session) {
        td_disconnect(self.session);
        td_graph_destroy(self.adder.graph);
        self.session = NULL;
    }
}

/* ---- Slots ---- */

static void replace(int index, slot with) {
    slot *old = &self.slots[index % SLOTS];
    td_tensor_release(old->tensor);
    td_view_unmap(&old->view);
    td_draft_destroy(old->draft);
    *old = with;
}

static void scribble(const slot *place, int32_t seed) {
    if (place->draft) {
        fill_pattern(td_draft_data(place->draft), place->draft_count, seed);
    } else {
        fill_pattern((void *)place->view.data, place->view.count, seed);
    }
}

static bool shows(const slot *place, pattern expected) {
    if (place->tensor) {
        return tensor_has_pattern(place->tensor, expected.count, expected.seed);
    }
    return (place->draft ? place->draft_count : place->view.count) == expected.count &&
           has_pattern(place->draft ? td_draft_data(place->draft) : place->view.data,
                       expected.count, expected.seed);
}

static outcome inspect(const pattern expected[SLOTS]) {
    outcome result = {TD_OK};
    for (int i = 0; i < SLOTS; i++) {
        if (expected[i].count && !shows(&self.slots[i], expected[i])) {
            result.status = TD_DATA_LOSS;
            snprintf(result.message, sizeof result.message,
                     "slot %d no longer has %u elements from %d", i, expected[i].count,
                     expected[i].seed);
        }
    }
    return result;
}

/* ---- Orders ---- */

/* Lasts until the next call with that index. */
static td_input fresh_array(int index, pattern value) {
    static int64_t counts[MEMBERS];
    counts[index] = value.count;
    free(self.arrays[index]);
    self.arrays[index] = malloc(value.count * sizeof(int32_t));
    ck_assert_ptr_nonnull(self.arrays[index]);
    fill_pattern(self.arrays[index], value.count, value.seed);
    return td_input_array(TD_INT32, 1, &counts[index], self.arrays[index]);
}

static td_input input_of(const puppet_order *order) {
    const slot *operand = &self.slots[order->operand];
    switch (order->source) {
    case FROM_FRESH:
        return fresh_array(0, order->fresh);
    case FROM_OPERAND:
        return operand->draft ? td_input_draft(operand->draft) : td_input_tensor(operand->tensor);
    default:
        return td_input_handle(order->reference);
    }
}

static td_status put(const puppet_order *order, td_tensor **out_tensor) {
    const char *name = order->name == NO_NAME ? NULL : name_texts[order->name];
    return td_put(self.session, input_of(order),
                  TD_PUT_OPTIONS(.name = name, .ttl = order->verb == PUT_TO_EXPIRE ? 1e-4 : 0),
                  out_tensor);
}

static td_status draft(pattern value, slot *out_slot) {
    TD_TRY(td_draft_create(self.session, TD_INT32, TD_SHAPE(value.count), NULL, &out_slot->draft));
    out_slot->draft_count = value.count;
    scribble(out_slot, value.seed);
    return TD_OK;
}

static td_status run(const puppet_order *order, td_tensor **out_tensor) {
    const variable_nodes *variable = &self.variables[order->name];
    td_feed feed = {self.adder.x};
    td_step plan = {sizeof plan, .feeds = &feed};
    if (order_uses(order) & USES_INPUT) {
        feed.value = input_of(order);
        plan.feed_count = 1;
    }
    td_output *const fetches[VERB_COUNT] = {[RUN_TO_HANDLE] = self.adder.handle,
                                            [RUN_TO_VALUE] = self.adder.y,
                                            [RUN_AND_FAIL] = self.adder.handle,
                                            [READ_VARIABLE] = variable->handle};
    td_output *const targets[VERB_COUNT] = {
        [RUN_AND_FAIL] = self.misfit, [ASSIGN] = variable->assign, [BUMP] = variable->bump};
    plan.fetches = &fetches[order->verb];
    plan.fetch_count = *plan.fetches != NULL;
    plan.targets = &targets[order->verb];
    plan.target_count = *plan.targets != NULL;
    return td_run(self.adder.graph, &plan, out_tensor);
}

static td_status publish(const puppet_order *order, uint64_t *out_version) {
    td_member members[MEMBERS] = {{key_texts[0], input_of(order)}};
    for (int i = 1; i < order->member_count; i++) {
        members[i] = (td_member){
            key_texts[i], fresh_array(i, (pattern){order->fresh.count, order->fresh.seed + i})};
    }
    return td_publish(self.session, name_texts[order->name], order->member_count, members,
                      TD_PUBLISH_OPTIONS(.conditional = order->verb == PUBLISH_IF,
                                         .expected_version = order->version),
                      out_version);
}

/* Gives the first member, and puts the others in the slots after the target. */
static td_status get_bundle(const puppet_order *order, td_tensor **out_first,
                            uint64_t *out_version) {
    const char *name = name_texts[order->name];
    td_bundle *bundle;
    TD_TRY(order->verb == WAIT
               ? td_wait_bundle(self.session, name, order->version, TD_FOREVER, &bundle)
               : td_get_bundle(self.session, name, &bundle));
    *out_version = td_bundle_version(bundle);
    *out_first = td_tensor_retain(td_bundle_tensor(bundle, 0));
    for (int i = 1; i < (int)td_bundle_count(bundle); i++) {
        replace(order->target + i, (slot){td_tensor_retain(td_bundle_find(bundle, key_texts[i]))});
    }
    td_bundle_destroy(bundle);
    return TD_OK;
}

static void act_locally(const puppet_order *order) {
    switch (order->verb) {
    case CONNECT:
        open_session(order->fresh.seed % 4 != 0);
        break;
    case DISCONNECT:
        close_session();
        break;
    case SCRIBBLE:
        scribble(&self.slots[order->operand], order->fresh.seed);
        break;
    case MAKE_RAW:
        td_tensor_raw_handle(self.slots[order->operand].tensor);
        break;
    default:
        replace(order->operand, (slot){0});
    }
}

static td_status act(const puppet_order *order, slot *out_result, uint64_t *out_version) {
    switch (order->verb) {
    case PUT:
    case PUT_TO_EXPIRE:
        return put(order, &out_result->tensor);
    case PUT_AND_LEAVE:
        return put(order, NULL);
    case DRAFT:
        return draft(order->fresh, out_result);
    case GET:
        return td_get_session_tensor(self.session, order->reference, &out_result->tensor);
    case MAP:
        return td_tensor_map(self.slots[order->operand].tensor, &out_result->view);
    case MAP_PRIVATE:
        return td_tensor_map_private(self.slots[order->operand].tensor, &out_result->view);
    case GIVE_UP:
        return td_delete_session_tensor(self.session, order->reference);
    case DELETE:
        return td_delete(self.session, order->reference);
    case RUN_TO_HANDLE:
    case RUN_TO_VALUE:
    case RUN_AND_FAIL:
    case ASSIGN:
    case BUMP:
    case READ_VARIABLE:
        return run(order, &out_result->tensor);
    case PUBLISH:
    case PUBLISH_IF:
        return publish(order, out_version);
    case GET_BUNDLE:
    case WAIT:
        return get_bundle(order, &out_result->tensor, out_version);
    default:
        act_locally(order);
        return TD_OK;
    }
}

static outcome obey(const puppet_order *order) {
    outcome result = {TD_OK};
    slot made = {0};
    result.status = act(order, &made, &result.version);
    if (result.status != TD_OK) {
        snprintf(result.message, sizeof result.message, "%s", td_error_message());
    } else if (order_uses(order) & USES_TARGET) {
        const char *handle = made.tensor ? td_tensor_handle(made.tensor) : NULL;
        snprintf(result.handle, sizeof result.handle, "%s", handle ? handle : "");
        replace(order->target, made);
    }
    if (self.session) {
        assert_ok(td_flush(self.session));
    }
    return result;
}

/* ---- Processes ---- */

/* Returns true in the child, which has then called at the door. */
static bool fork_puppet(void) {
    /* A sanitizer's allocator stays locked in the child if another thread was in it. */
    while (IS_SANITIZED && !process_is_asleep(getpid())) {
        usleep(1000);
    }
    pid_t pid = fork();
    ck_assert_int_ge(pid, 0);
    if (pid != 0) {
        return false;
    }
    signal(SIGCHLD, SIG_IGN);
    close_session();
    if (self.socket >= 0) {
        close(self.socket);
    }
    self.socket = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    ck_assert_int_eq(connect(self.socket, (struct sockaddr *)&door.address, door.size), 0);
    return true;
}

static _Noreturn void serve(void) {
    for (puppet_order next; read(self.socket, &next, sizeof next) == sizeof next;) {
        if (next.verb == FORK && fork_puppet()) {
            continue;
        }
        outcome result = next.verb == FORK      ? (outcome){TD_OK}
                         : next.verb == INSPECT ? inspect(next.expected)
                                                : obey(&next);
        send(self.socket, &result, sizeof result, MSG_NOSIGNAL);
    }
    child_exit();
}

void puppets_init(void) {
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    door.socket = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    door.address.sun_family = AF_UNIX;
    door.size = sizeof door.address;
    struct sockaddr *address = (struct sockaddr *)&door.address;
    ck_assert_int_eq(bind(door.socket, address, sizeof(sa_family_t)), 0); /* picks an address */
    ck_assert_int_eq(getsockname(door.socket, address, &door.size), 0);
    ck_assert_int_eq(listen(door.socket, 1), 0);
}

static puppet admit(void) {
    int socket = accept(door.socket, NULL, NULL);
    struct ucred peer;
    ck_assert_int_eq(getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}),
                     0);
    return (puppet){peer.pid, socket};
}

puppet puppet_spawn(void) {
    if (fork_puppet()) {
        serve();
    }
    return admit();
}

puppet puppet_fork(const puppet *parent) {
    puppet_send(parent, &(puppet_order){FORK});
    ck_assert_int_eq(puppet_receive(parent).status, TD_OK);
    return admit();
}

void puppet_kill(const puppet *victim) {
    ck_assert_int_gt(victim->pid, 0);
    ck_assert_int_eq(kill(victim->pid, SIGKILL), 0);
    puppet_receive(victim);
    close(victim->socket);
    waitpid(victim->pid, NULL, 0); /* which fails if its parent is a puppet that still lives */
}

void puppet_send(const puppet *doer, const puppet_order *order) {
    send(doer->socket, order, sizeof *order, MSG_NOSIGNAL);
}

outcome puppet_receive(const puppet *doer) {
    outcome result;
    return read(doer->socket, &result, sizeof result) == sizeof result
               ? result
               : (outcome){TD_UNKNOWN, .message = "the process has ended"};
}
