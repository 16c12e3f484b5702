/* What convolution and pooling share: the attributes that place windows, and the one form in which
 * their primitives take images. Call it from a shape rule or a kernel. */
#pragma once

#include "kernels/kernel.h"
#include "kernels/primitives/windows.h"

/* Every such op declares these first. */
enum { TD_WINDOW_PADDING, TD_WINDOW_FORMAT, TD_WINDOW_ATTR_COUNT };
#define TD_WINDOW_ATTRS "padding: string, data_format: string = \"NHWC\""

/* Four numbers for the axes of an image, in this order whatever the op's format. */
typedef struct td_image_sizes {
    int64_t batch, rows, columns, channels;
} td_image_sizes;

/* Both check the format, and that there are four numbers. `what` names them in errors. Sizes are
 * those of an image; steps are strides and the like, which must be positive. */
TD_CHECKED td_status td_image_sizes_read(const td_kernel *kernel, const td_shape *shape,
                                         const char *what, td_image_sizes *out_sizes);
TD_CHECKED td_status td_image_steps_read(const td_kernel *kernel, const td_shape *numbers,
                                         const char *what, td_image_sizes *out_steps);
/* The same, from a list of ints. */
TD_CHECKED td_status td_image_steps_read_attr(const td_kernel *kernel, int attr, const char *what,
                                              td_image_sizes *out_steps);

/* In the op's format. */
td_shape td_image_shape(const td_kernel *kernel, td_image_sizes sizes);

/* Sets the `output` and `padding` of both axes from the rest. `explicit_paddings` is NULL if the op
 * has no such attribute. */
TD_CHECKED td_status td_windows_place(const td_kernel *kernel, const td_attr *explicit_paddings,
                                      td_windows *windows);

/* A tensor as the primitives take it: in its compute dtype and, if it is an image, in NHWC. That is
 * the tensor itself, or else a temporary. */
typedef struct td_staged {
    const td_value *value;
    bool is_image;
    void *data;
} td_staged;

/* Sets `data`, with the value's elements. */
TD_CHECKED td_status td_staged_load(td_kernel *kernel, td_staged *staged);
/* Sets `data`, as room for them. */
TD_CHECKED td_status td_staged_reserve(td_kernel *kernel, td_staged *staged);
/* Brings what was written there to the value. */
TD_CHECKED td_status td_staged_store(td_kernel *kernel, const td_staged *staged);
