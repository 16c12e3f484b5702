/* The call that copies tensors from another daemon. */
#include "daemon/service/commands.h"
#include "daemon/service/transfer.h"
#include "kernels/tensor_proto.h"

#include <inttypes.h>
#include <string.h>

typedef struct pull {
    td_puller puller;
    td_request *request;
    const Td__Describe *wanted;
    bool has_begun;

    /* One for each tensor. Until its peer has described a bundle, that has a single NULL. */
    td_copy **copies;
    size_t count;
    Td__BulkReply *description; /* the latest, in `scratch` */
    td_scratch scratch;
    size_t least_missing; /* bytes, when a connection was cut */
} pull;

/* What one connection is asked for, and what it is to bring. */
typedef struct trip {
    td_stream *stream;
    td_patience patience;
    size_t *asked; /* for each tensor of the description, its place in the pull */
    td_move *moves;
    size_t *claimed; /* for each move, its place in the description */
    size_t move_count;
} trip;

static bool is_of_bundle(const pull *self) {
    return *self->wanted->bundle;
}

static void drop_copies(pull *self, td_copy **copies, size_t count) {
    for (size_t i = 0; i < count; i++) {
        td_puller_detach(&self->puller, copies[i]);
    }
}

/* ---- Asking ---- */

/* The copies that the last description shares with this one keep what has arrived of them. */
static td_status attach_members(pull *self, trip *way) {
    size_t count = self->description->n_tensors, old_count = self->count;
    td_copy **old = self->copies;
    td_copy **copies = td_scratch_array(&self->request->scratch, count, sizeof *copies);
    way->asked = td_scratch_array(&self->scratch, count, sizeof *way->asked);
    if (!copies || !way->asked) {
        return td_out_of_memory();
    }
    self->copies = copies;
    self->count = count;
    td_status status = TD_OK;
    for (size_t i = 0; status == TD_OK && i < count; i++) {
        way->asked[i] = i;
        status = td_puller_attach(&self->puller, self->description->tensors[i]->handle, true,
                                  &copies[i]);
    }
    drop_copies(self, old, old_count);
    return status;
}

/* A failure keeps the last description, since other pulls may yet complete its copies. */
static td_status describe_bundle(pull *self, const trip *way) {
    td_scratch fresh = {0};
    Td__BulkReply *description;
    td_status status =
        td_bulk_describe(way->stream, self->wanted, &way->patience, &fresh, &description);
    if (status == TD_OK) {
        td_scratch_deinit(&self->scratch);
        td_scratch_adopt(&self->scratch, &fresh);
        self->description = description;
    }
    td_scratch_deinit(&fresh);
    return status;
}

static td_status ask_for_bundle(pull *self, trip *way) {
    TD_TRY(describe_bundle(self, way));
    return self->description->n_tensors > TD_MAX_MEMBERS
               ? td_fail(TD_INTERNAL, "it described too many members")
               : attach_members(self, way);
}

static td_status ask_for_tensors(pull *self, trip *way) {
    td_scratch_deinit(&self->scratch);
    Td__Describe question = TD__DESCRIBE__INIT;
    question.handles = td_scratch_array(&self->scratch, self->count, sizeof *question.handles);
    way->asked = td_scratch_array(&self->scratch, self->count, sizeof *way->asked);
    if (!question.handles || !way->asked) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < self->count; i++) {
        if (!td_puller_has_whole(&self->puller, self->copies[i])) {
            way->asked[question.n_handles] = i;
            question.handles[question.n_handles++] = self->wanted->handles[i];
        }
    }
    TD_TRY(td_bulk_describe(way->stream, &question, &way->patience, &self->scratch,
                            &self->description));
    if (self->description->n_tensors != question.n_handles) {
        return td_fail(TD_INTERNAL, "it described %zu tensors, not %zu",
                       self->description->n_tensors, question.n_handles);
    }
    for (size_t i = 0; i < question.n_handles; i++) {
        TD_TRY(td_puller_attach(&self->puller, self->description->tensors[i]->handle, true,
                                &self->copies[way->asked[i]]));
    }
    return TD_OK;
}

/* ---- Fetching ---- */

/* Gives a value with no buffer. */
static td_status read_layout(const Td__Tensor *tensor, td_value *out_value) {
    *out_value = (td_value){0};
    TD_TRY(td_dtype_import(tensor->dtype, &out_value->dtype));
    TD_TRY(td_shape_init(&out_value->shape, tensor->n_shape, tensor->shape));
    if (tensor->contents_case != TD__TENSOR__CONTENTS_PARCEL ||
        (out_value->dtype != TD_STRING && tensor->parcel->size != td_value_size(out_value))) {
        return td_fail(TD_INTERNAL, "it described a tensor without its bytes");
    }
    return TD_OK;
}

static td_status prepare_move(pull *self, const Td__Tensor *tensor, td_copy *copy, td_move *move) {
    td_value layout;
    TD_TRY(read_layout(tensor, &layout));
    const Td__Parcel *parcel = tensor->parcel;
    if (!copy->arriving) {
        TD_TRY(td_buffer_allocate(self->puller.pulls->host, parcel->size, &copy->arriving));
    } else if (copy->arriving->size != parcel->size) {
        return td_fail(TD_INTERNAL, "it changed the size of \"%s\"", tensor->handle);
    }
    td_region place;
    *move = (td_move){
        parcel->shelf,        parcel->pin,
        copy->arriving->data, parcel->size,
        copy->bytes_arrived,  .is_cold = td_buffer_export(copy->arriving, &place) && place.cold};
    return TD_OK;
}

static td_status claim_copies(pull *self, trip *way) {
    size_t count = self->description->n_tensors;
    way->moves = td_scratch_array(&self->scratch, count, sizeof *way->moves);
    way->claimed = td_scratch_array(&self->scratch, count, sizeof *way->claimed);
    if (!way->moves || !way->claimed) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        td_copy *copy = self->copies[way->asked[i]];
        if (td_puller_claim(&self->puller, copy)) {
            way->claimed[way->move_count] = i;
            TD_TRY(prepare_move(self, self->description->tensors[i], copy,
                                &way->moves[way->move_count++]));
        }
    }
    return TD_OK;
}

static td_status complete(pull *self, const Td__Tensor *tensor, td_copy *copy) {
    td_value value;
    TD_TRY(read_layout(tensor, &value));
    if (value.dtype == TD_STRING) {
        td_shape shape = value.shape;
        TD_TRY(td_value_decode(&value, self->puller.pulls->host, TD_STRING, &shape,
                               copy->arriving->data, copy->arriving->size));
        td_buffer_release(copy->arriving);
    } else {
        value.buffer = copy->arriving;
    }
    copy->arriving = NULL;
    copy->value = value;
    self->puller.pulls->tensors_pulled++;
    return TD_OK;
}

/* Records how far the trip, which ended with `status`, has got. */
static td_status unclaim_copies(pull *self, const trip *way, td_status status) {
    for (size_t i = 0; i < way->move_count; i++) {
        const td_move *move = &way->moves[i];
        td_copy *copy = self->copies[way->asked[way->claimed[i]]];
        if (move->data) {
            self->puller.pulls->bytes_pulled += move->done - copy->bytes_arrived;
            copy->bytes_arrived = move->done;
        }
        if (status == TD_OK) {
            status = complete(self, self->description->tensors[way->claimed[i]], copy);
        }
        td_puller_unclaim(&self->puller, copy);
    }
    return status;
}

/* Whether a connection that was cut got further than any before it. */
static bool has_gained(pull *self, const trip *way) {
    size_t missing = 0, done = 0;
    for (size_t i = 0; i < way->move_count; i++) {
        missing += way->moves[i].size - way->moves[i].done;
        done += way->moves[i].done;
    }
    if (done == 0 || missing >= self->least_missing) {
        return false;
    }
    self->least_missing = missing;
    return true;
}

static td_status travel(pull *self, trip *way) {
    if (!way->stream) {
        TD_TRY(td_peers_dial(&self->puller.pulls->peers, self->puller.peer, &way->patience,
                             &way->stream));
    }
    TD_TRY(is_of_bundle(self) ? ask_for_bundle(self, way) : ask_for_tensors(self, way));
    td_status status = claim_copies(self, way);
    if (status == TD_OK) {
        status = td_bulk_read(way->stream, way->moves, way->move_count, &way->patience);
    }
    return unclaim_copies(self, way, status);
}

static td_status check_cancel(void *cancel) {
    return td_cancel_check(cancel);
}

/* Fetches all that no other pull is fetching. It also succeeds if it is worth trying again. */
static td_status fetch(pull *self) {
    td_peers *peers = &self->puller.pulls->peers;
    td_cancel *cancel = &self->request->job.cancel;
    trip way = {td_peers_take(peers, self->puller.peer),
                {cancel->deadline, TD_BULK_SILENCE, check_cancel, cancel}};
    bool was_idle = way.stream;
    td_status status = travel(self, &way);
    if (status == TD_OK && td_bulk_finish(way.stream, &way.patience) == TD_OK) {
        td_peers_keep(peers, self->puller.peer, way.stream);
        return TD_OK;
    }
    td_stream_destroy(way.stream);
    if (!td_bulk_is_cut(status)) {
        return status;
    }
    TD_TRY(td_cancel_check(cancel));
    if (status == TD_DEADLINE_EXCEEDED) {
        return td_fail(TD_UNAVAILABLE, "it has been silent for %d seconds",
                       (int)(TD_BULK_SILENCE / TD_SECOND));
    }
    return has_gained(self, &way) || was_idle ? TD_OK : status;
}

/* ---- Replying ---- */

static td_status give_tensors(pull *self) {
    td_request *request = self->request;
    Td__Tensor **tensors;
    TD_TRY(td_request_result_tensors(request, self->count, &tensors));
    for (size_t i = 0; i < self->count; i++) {
        td_found found;
        TD_TRY(td_puller_hold(&self->puller, self->copies[i], &request->client->holder, &found));
        TD_TRY(td_request_give_tensor(request, &found, is_of_bundle(self), tensors[i]));
    }
    if (!is_of_bundle(self)) {
        return TD_OK;
    }
    Td__Bundle *bundle = td_request_result(request, TD__REPLY__RESULT_BUNDLE);
    if (!bundle) {
        return td_out_of_memory();
    }
    bundle->version = self->description->version;
    bundle->members = tensors;
    bundle->n_members = self->count;
    for (size_t i = 0; i < self->count; i++) {
        tensors[i]->key = self->description->tensors[i]->key;
    }
    td_scratch_adopt(&request->scratch, &self->scratch);
    return TD_OK;
}

/* ---- The call ---- */

/* A handle whose copy is here, or on its way, needs no question. */
static td_status begin(pull *self) {
    self->has_begun = true;
    TD_TRY(td_peers_check(&self->puller.pulls->peers, self->puller.peer));
    size_t count = is_of_bundle(self) ? 1 : self->wanted->n_handles;
    self->copies = td_scratch_array(&self->request->scratch, count, sizeof *self->copies);
    if (!self->copies) {
        return td_out_of_memory();
    }
    self->count = count;
    for (size_t i = 0; i < self->wanted->n_handles; i++) {
        TD_TRY(td_puller_attach(&self->puller, self->wanted->handles[i], false, &self->copies[i]));
    }
    return TD_OK;
}

static td_status advance(pull *self) {
    TD_TRY(self->has_begun ? TD_OK : begin(self));
    for (;;) {
        TD_TRY(td_cancel_check(&self->request->job.cancel));
        bool are_whole;
        TD_TRY(td_puller_proceed(&self->puller, self->copies, self->count, &are_whole));
        if (are_whole) {
            return give_tensors(self);
        }
        TD_TRY(fetch(self));
    }
}

static td_status create(td_request *request) {
    const Td__Pull *message = request->message->pull;
    const Td__Describe *wanted = message->wanted;
    if (!wanted || (*wanted->bundle && wanted->n_handles)) {
        return td_invalid("a pull takes either tensors or a bundle");
    }
    if (wanted->n_handles > TD_MAX_MEMBERS) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "%zu tensors are over the limit of %d for one call",
                       wanted->n_handles, TD_MAX_MEMBERS);
    }
    pull *self = td_scratch_allocate(&request->scratch, sizeof *self);
    TD_TRY(self ? td_request_detach(request) : td_out_of_memory());
    *self = (pull){.request = request, .wanted = wanted, .least_missing = SIZE_MAX};
    td_puller_init(&self->puller, &request->job.service->pulls, message->peer,
                   td_job_wakeup(&request->job));
    td_job_set_timeout(&request->job, message->timeout);
    request->state = self;
    return TD_OK;
}

td_status td_command_pull(td_request *request) {
    TD_TRY(request->state ? TD_OK : create(request));
    pull *self = request->state;
    if (self->puller.is_waiting && td_cancel_check(&request->job.cancel) == TD_OK) {
        return TD_PARKED;
    }
    TD_TRY(td_job_leave_loop(&request->job));
    td_status status = advance(self);
    if (status == TD_PARKED) {
        return status;
    }
    td_puller_deinit(&self->puller, status);
    drop_copies(self, self->copies, self->count);
    td_scratch_deinit(&self->scratch);
    return td_annotate(status, "cannot pull from %s", self->puller.peer);
}
