#include "tests/cuda/sharing.h"

#include <stdlib.h>

void sharing_setup(void) {
    daemon_start(&the_daemon, NULL);
    session = connect_again();
}

td_tensor *put_on(td_session *owner, const char *device, const char *name, size_t count,
                  int32_t seed) {
    int32_t *elements = malloc(count * sizeof *elements);
    fill_pattern(elements, count, seed);
    td_tensor *tensor;
    assert_ok(td_put(owner, td_input_array(TD_INT32, TD_SHAPE(count), elements),
                     TD_PUT_OPTIONS(.name = name, .device = device), &tensor));
    free(elements);
    return tensor;
}

td_view view_of_name(td_session *reader, const char *name) {
    td_tensor *tensor = hold(reader, name);
    td_view view;
    assert_ok(td_tensor_map_device(tensor, &view));
    td_tensor_release(tensor);
    return view;
}

td_draft *gpu_draft(td_session *owner, size_t count) {
    td_draft *draft;
    assert_ok(td_draft_create(owner, TD_INT32, TD_SHAPE(count), "GPU:0", &draft));
    client_use_gpu(td_draft_gpu(draft));
    return draft;
}

bool is_on(const td_tensor *tensor, const char *device) {
    return strstr(td_tensor_device(tensor), device);
}
