/* Reading a tensor's elements: in place, in place with private writes, or by copy. */
#include "client/lib/tensor.h"

td_status td_tensor_map(td_tensor *tensor, td_view *out_view) {
    td_contents *contents;
    TD_TRY(td_tensor_contents(tensor, &contents));
    *out_view = td_contents_view(contents);
    return TD_OK;
}

static td_status refuse_strings(const td_tensor *tensor) {
    return tensor->layout.dtype == TD_STRING
               ? td_invalid("a string tensor can be read only with td_tensor_map")
               : TD_OK;
}

td_status td_tensor_map_private(td_tensor *tensor, td_view *out_view) {
    td_contents *shared, *own;
    TD_TRY(refuse_strings(tensor));
    TD_TRY(td_tensor_contents(tensor, &shared));
    td_status status = td_contents_make_private(shared, &own);
    td_contents_release(shared);
    TD_TRY(status);
    *out_view = td_contents_view(own);
    return TD_OK;
}

void td_view_unmap(td_view *view) {
    if (view) {
        td_contents_release(view->mapping);
        *view = (td_view){0};
    }
}

td_status td_tensor_read(td_tensor *tensor, td_dtype dtype, size_t count, void *out_elements) {
    const td_layout *layout = &tensor->layout;
    TD_TRY(refuse_strings(tensor));
    if (dtype != layout->dtype || count != layout->count) {
        return td_invalid("cannot read %zu of %s from a tensor of %s %s", count,
                          td_dtype_name(dtype), td_dtype_name(layout->dtype),
                          td_shape_text(&layout->shape).text);
    }
    return td_tensor_copy_elements(tensor, out_elements);
}
