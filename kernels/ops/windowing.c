#include "kernels/ops/windowing.h"

#include "kernels/primitives/map.h"
#include "kernels/primitives/strided.h"
#include "kernels/string_compare.h"

#include <inttypes.h>

static bool says(const td_kernel *kernel, int attr, const char *word) {
    return td_string_is(kernel->attrs[attr].text, word);
}

static bool is_channels_first(const td_kernel *kernel) {
    return says(kernel, TD_WINDOW_FORMAT, "NCHW");
}

td_status td_image_sizes_read(const td_kernel *kernel, const td_shape *shape, const char *what,
                              td_image_sizes *out_sizes) {
    if (!is_channels_first(kernel) && !says(kernel, TD_WINDOW_FORMAT, "NHWC")) {
        return td_invalid("data_format must be \"NHWC\" or \"NCHW\", not \"%.32s\"",
                          kernel->attrs[TD_WINDOW_FORMAT].text.data);
    }
    if (shape->rank != 4) {
        return td_invalid("%s must have 4 axes, not %s", what, td_shape_text(shape).text);
    }
    const int64_t *dims = shape->dims;
    *out_sizes = is_channels_first(kernel) ? (td_image_sizes){dims[0], dims[2], dims[3], dims[1]}
                                           : (td_image_sizes){dims[0], dims[1], dims[2], dims[3]};
    return TD_OK;
}

td_status td_image_steps_read(const td_kernel *kernel, const td_shape *numbers, const char *what,
                              td_image_sizes *out_steps) {
    if (numbers->rank != 4) {
        return td_invalid("%s must have 4 numbers, not %d", what, numbers->rank);
    }
    for (int i = 0; i < 4; i++) {
        if (numbers->dims[i] < 1 || numbers->dims[i] > INT32_MAX) {
            return td_invalid("%s[%d] is %" PRId64 ", which is not in [1, 2^31)", what, i,
                              numbers->dims[i]);
        }
    }
    return td_image_sizes_read(kernel, numbers, what, out_steps);
}

td_status td_image_steps_read_attr(const td_kernel *kernel, int attr, const char *what,
                                   td_image_sizes *out_steps) {
    const td_attr *list = &kernel->attrs[attr];
    td_shape numbers = {(int)list->list.count};
    for (int i = 0; i < numbers.rank && i < 4; i++) {
        numbers.dims[i] = list->list.items[i].integer;
    }
    return td_image_steps_read(kernel, &numbers, what, out_steps);
}

td_shape td_image_shape(const td_kernel *kernel, td_image_sizes sizes) {
    return is_channels_first(kernel)
               ? (td_shape){4, {sizes.batch, sizes.channels, sizes.rows, sizes.columns}}
               : (td_shape){4, {sizes.batch, sizes.rows, sizes.columns, sizes.channels}};
}

/* Before and after the rows, then the columns. */
static td_status read_paddings(const td_kernel *kernel, const td_attr *list,
                               int64_t out_paddings[4]) {
    if (!list || !says(kernel, TD_WINDOW_PADDING, "EXPLICIT")) {
        if (!says(kernel, TD_WINDOW_PADDING, "SAME") && !says(kernel, TD_WINDOW_PADDING, "VALID")) {
            return td_invalid("padding must be %s, not \"%.32s\"",
                              list ? "\"SAME\", \"VALID\" or \"EXPLICIT\""
                                   : "\"SAME\" or \"VALID\"",
                              kernel->attrs[TD_WINDOW_PADDING].text.data);
        }
        return list && list->list.count > 0
                   ? td_invalid("explicit_paddings must be empty unless padding is \"EXPLICIT\"")
                   : TD_OK;
    }
    if (list->list.count != 8) {
        return td_invalid("explicit_paddings must have 8 numbers, not %zu", list->list.count);
    }
    int first = is_channels_first(kernel) ? 4 : 2;
    for (int i = 0; i < 8; i++) {
        int64_t padding = list->list.items[i].integer;
        bool is_spatial = i >= first && i < first + 4;
        if (padding < 0 || padding > (is_spatial ? INT32_MAX : 0)) {
            return td_invalid("explicit_paddings[%d] is %" PRId64 ", but must be %s", i, padding,
                              is_spatial ? "in [0, 2^31)" : "0 for the batch and the channels");
        }
        if (is_spatial) {
            out_paddings[i - first] = padding;
        }
    }
    return TD_OK;
}

static td_status place_along(const td_kernel *kernel, td_window_axis *axis, const char *name,
                             const int64_t paddings[2]) {
    if (axis->input > INT32_MAX || axis->taps > INT32_MAX ||
        (axis->taps - 1) * axis->dilation >= INT32_MAX) {
        return td_invalid("an image and a window must each span fewer than 2^31 %s", name);
    }
    int64_t reach = (axis->taps - 1) * axis->dilation + 1;
    if (says(kernel, TD_WINDOW_PADDING, "SAME")) {
        axis->output = (axis->input + axis->stride - 1) / axis->stride;
        int64_t needed = (axis->output - 1) * axis->stride + reach - axis->input;
        axis->padding = needed > 0 ? needed / 2 : 0;
        return TD_OK;
    }
    /* It rounds towards zero, as in TensorFlow: a window that is a little too large is no error. */
    int64_t padded = axis->input + paddings[0] + paddings[1];
    axis->output = (padded - reach + axis->stride) / axis->stride;
    axis->padding = paddings[0];
    if (axis->output < 0) {
        return td_invalid("a window spans %" PRId64 " %s, but the image has %" PRId64
                          " with its padding",
                          reach, name, padded);
    }
    return TD_OK;
}

td_status td_windows_place(const td_kernel *kernel, const td_attr *explicit_paddings,
                           td_windows *windows) {
    int64_t paddings[4] = {0};
    TD_TRY(read_paddings(kernel, explicit_paddings, paddings));
    TD_TRY(place_along(kernel, &windows->rows, "rows", paddings));
    return place_along(kernel, &windows->columns, "columns", paddings + 2);
}

/* ---- Staging ---- */

static bool is_transposed(const td_kernel *kernel, const td_staged *staged) {
    return staged->is_image && is_channels_first(kernel);
}

static bool is_converted(const td_staged *staged) {
    return td_compute_dtype(staged->value->dtype) != staged->value->dtype;
}

td_status td_staged_reserve(td_kernel *kernel, td_staged *staged) {
    const td_value *value = staged->value;
    staged->data = td_value_data(value);
    if (!is_transposed(kernel, staged) && !is_converted(staged)) {
        return TD_OK;
    }
    return td_kernel_temporary(kernel, td_value_count(value),
                               td_dtype_size(td_compute_dtype(value->dtype)), &staged->data);
}

/* Between the value and `narrow`, which has its dtype but is in NHWC. */
static td_status transpose(const td_kernel *kernel, const td_value *value, void *narrow,
                           bool is_loading) {
    const int64_t *dims = value->shape.dims;
    int64_t box[] = {dims[0], dims[1], dims[2] * dims[3]};
    td_layout first = {td_value_data(value), .strides = {box[1] * box[2], box[2], 1}};
    td_layout last = {narrow, .strides = {box[1] * box[2], 1, box[1]}};
    return td_strided_copy(kernel, td_dtype_size(value->dtype), 3, box, is_loading ? &last : &first,
                           is_loading ? &first : &last);
}

static td_status convert(const td_kernel *kernel, const td_staged *staged, void *narrow,
                         bool is_loading) {
    const td_value *value = staged->value;
    td_array stored = {narrow, &value->shape, value->dtype, value->dtype};
    td_array wide = {staged->data, &value->shape, TD_FLOAT32, TD_FLOAT32};
    td_mapping map = {.operand_count = 1,
                      .operands = {is_loading ? stored : wide},
                      .result = is_loading ? wide : stored,
                      .kind = TD_MAP_CONVERT};
    return td_mapping_run(&map, kernel);
}

static td_status transfer(td_kernel *kernel, const td_staged *staged, bool is_loading) {
    const td_value *value = staged->value;
    if (!is_converted(staged)) {
        return is_transposed(kernel, staged) ? transpose(kernel, value, staged->data, is_loading)
                                             : TD_OK;
    }
    if (!is_transposed(kernel, staged)) {
        return convert(kernel, staged, td_value_data(value), is_loading);
    }
    void *narrow;
    TD_TRY(
        td_kernel_temporary(kernel, td_value_count(value), td_dtype_size(value->dtype), &narrow));
    if (is_loading) {
        TD_TRY(transpose(kernel, value, narrow, true));
    }
    TD_TRY(convert(kernel, staged, narrow, is_loading));
    return is_loading ? TD_OK : transpose(kernel, value, narrow, false);
}

td_status td_staged_load(td_kernel *kernel, td_staged *staged) {
    TD_TRY(td_staged_reserve(kernel, staged));
    return transfer(kernel, staged, true);
}

td_status td_staged_store(td_kernel *kernel, const td_staged *staged) {
    return transfer(kernel, staged, false);
}
