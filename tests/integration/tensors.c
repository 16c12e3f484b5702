#include "tests/integration/tensors.h"

#include <stdlib.h>

void fill_pattern(void *elements, size_t count, int32_t seed) {
    for (size_t i = 0; i < count; i++) {
        ((int32_t *)elements)[i] = seed + (int32_t)i;
    }
}

bool has_pattern(const void *elements, size_t count, int32_t seed) {
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++) {
        wrong += ((const int32_t *)elements)[i] != seed + (int32_t)i;
    }
    return wrong == 0;
}

td_tensor *put_pattern(td_session *owner, const char *name, size_t count, int32_t seed) {
    int32_t *elements = malloc(count * sizeof *elements);
    ck_assert_ptr_nonnull(elements);
    fill_pattern(elements, count, seed);
    td_tensor *tensor;
    assert_ok(td_put(owner, td_input_array(TD_INT32, TD_SHAPE(count), elements),
                     TD_PUT_OPTIONS(.name = name), &tensor));
    free(elements);
    return tensor;
}

td_draft *draft_pattern(td_session *owner, size_t count, int32_t seed) {
    td_draft *draft;
    assert_ok(td_draft_create(owner, TD_INT32, TD_SHAPE(count), NULL, &draft));
    fill_pattern(td_draft_data(draft), count, seed);
    return draft;
}

td_tensor *hold(td_session *holder, const char *handle) {
    td_tensor *tensor;
    assert_ok(td_get_session_tensor(holder, handle, &tensor));
    return tensor;
}

td_view map_view(td_tensor *tensor) {
    td_view view;
    assert_ok(td_tensor_map(tensor, &view));
    return view;
}

td_view lone_view(td_session *owner, int32_t seed) {
    td_tensor *tensor = put_pattern(owner, NULL, LARGE, seed);
    td_view view = map_view(tensor);
    td_tensor_release(tensor);
    return view;
}

bool tensor_has_pattern(td_tensor *tensor, size_t count, int32_t seed) {
    td_view view = map_view(tensor);
    bool matches =
        view.dtype == TD_INT32 && view.count == count && has_pattern(view.data, count, seed);
    td_view_unmap(&view);
    return matches;
}

int32_t read_int(td_tensor *tensor) {
    int32_t value;
    assert_ok(td_tensor_read(tensor, TD_INT32, 1, &value));
    return value;
}

bool exists(const char *handle) {
    td_tensor *tensor;
    td_status status = td_get_session_tensor(session, handle, &tensor);
    ck_assert_msg(status == TD_OK || status == TD_NOT_FOUND, "%s", td_error_message());
    if (status == TD_OK) {
        td_tensor_release(tensor);
    }
    return status == TD_OK;
}

void reuse_memory(size_t count) {
    enum { FILLERS = 8 };
    td_tensor *fillers[FILLERS];
    assert_ok(td_flush(session));
    for (int i = 0; i < FILLERS; i++) {
        fillers[i] = put_pattern(session, NULL, count, -1000000);
    }
    for (int i = 0; i < FILLERS; i++) {
        td_tensor_release(fillers[i]);
    }
}

td_status increment_build(td_session *owner, increment *out_made) {
    TD_TRY(td_graph_create(owner, &out_made->graph));
    out_made->x = td_placeholder(out_made->graph, "x", TD_INT32, -1, NULL);
    out_made->y = td_add(out_made->x, td_scalar(out_made->graph, TD_INT32, 1));
    out_made->handle = td_get_session_handle_op(out_made->y);
    return TD_OK;
}

increment increment_create(td_session *owner) {
    increment made;
    assert_ok(increment_build(owner, &made));
    return made;
}

increment step;

void step_setup(void) {
    daemon_setup();
    step = increment_create(session);
}

void step_teardown(void) {
    td_graph_destroy(step.graph);
    daemon_teardown();
}
