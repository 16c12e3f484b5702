/* Padding a tensor with reflections of itself, and summing those back. */
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/map.h"

#include <inttypes.h>
#include <string.h>

enum { MODE };
enum { BEFORE, AFTER };

typedef struct mirroring {
    td_shape inner, padded;
    int64_t widths[TD_MAX_RANK][2];
    int64_t skip; /* 1 if the element at the edge is not repeated */
} mirroring;

static td_status read_mode(const td_kernel *kernel, int64_t *out_skip) {
    const char *mode = kernel->attrs[MODE].text.data;
    *out_skip = strcmp(mode, "REFLECT") == 0;
    if (!*out_skip && strcmp(mode, "SYMMETRIC") != 0) {
        return td_invalid("mode must be \"REFLECT\" or \"SYMMETRIC\", not \"%s\"", mode);
    }
    return TD_OK;
}

static td_status read_mirroring(const td_kernel *kernel, bool input_is_padded, mirroring *out) {
    const td_shape *shape = &kernel->inputs[0].shape;
    TD_TRY(td_array_check_paddings(kernel));
    *out = (mirroring){*shape, *shape};
    TD_TRY(read_mode(kernel, &out->skip));
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t before = td_value_index(&kernel->inputs[1], 2 * axis);
        int64_t after = td_value_index(&kernel->inputs[1], 2 * axis + 1);
        int64_t widest = before > after ? before : after, size = shape->dims[axis];
        if (input_is_padded && widest <= size) {
            size -= before + after;
        }
        if (widest > size - out->skip) {
            return td_invalid("axis %d of %s is too short to mirror %" PRId64 " and %" PRId64
                              " elements",
                              axis, td_shape_text(shape).text, before, after);
        }
        out->inner.dims[axis] = size;
        out->padded.dims[axis] = before + size + after;
        out->widths[axis][BEFORE] = before;
        out->widths[axis][AFTER] = after;
    }
    return TD_OK;
}

/* The part of the padded tensor that has no margins along its first `count` axes. */
static void crop(const mirroring *mirror, void *padded, int count, td_shape *out_box,
                 td_layout *out_layout) {
    *out_box = mirror->padded;
    td_layout_init_dense(out_layout, padded, out_box);
    for (int axis = 0; axis < count; axis++) {
        out_box->dims[axis] = mirror->inner.dims[axis];
        out_layout->offset += mirror->widths[axis][BEFORE] * out_layout->strides[axis];
    }
}

/* One margin of an axis, with the corners that it shares with later axes, and what it mirrors. */
typedef struct reflection {
    td_shape box;
    td_layout margin, original;
} reflection;

static reflection reflect(const mirroring *mirror, void *padded, int axis, int side) {
    reflection found;
    crop(mirror, padded, axis, &found.box, &found.margin);
    found.original = found.margin;
    int64_t begin = mirror->widths[axis][BEFORE], end = begin + mirror->inner.dims[axis];
    int64_t stride = found.margin.strides[axis];
    found.box.dims[axis] = mirror->widths[axis][side];
    found.margin.offset += side == BEFORE ? 0 : end * stride;
    found.original.offset +=
        (side == BEFORE ? 2 * begin - 1 + mirror->skip : end - 1 - mirror->skip) * stride;
    found.original.strides[axis] = -stride;
    return found;
}

static td_status copy(const td_kernel *kernel, const td_shape *box, const td_layout *to,
                      const td_layout *from) {
    return td_strided_copy(kernel, td_dtype_size(kernel->inputs[0].dtype), box->rank, box->dims, to,
                           from);
}

/* ---- MirrorPad ---- */

static td_status pad_shape(td_kernel *kernel) {
    mirroring mirror;
    TD_TRY(read_mirroring(kernel, false, &mirror));
    return td_array_resize(kernel, &kernel->inputs[0], &mirror.padded);
}

static td_status pad_run(td_kernel *kernel) {
    mirroring mirror;
    TD_TRY(read_mirroring(kernel, false, &mirror));
    void *padded = td_value_data(&kernel->outputs[0]);
    td_shape box;
    td_layout to, from;
    crop(&mirror, padded, mirror.inner.rank, &box, &to);
    td_layout_init(&from, &kernel->inputs[0]);
    TD_TRY(copy(kernel, &box, &to, &from));
    for (int axis = box.rank - 1; axis >= 0; axis--) {
        for (int side = BEFORE; side <= AFTER; side++) {
            reflection part = reflect(&mirror, padded, axis, side);
            TD_TRY(copy(kernel, &part.box, &part.margin, &part.original));
        }
    }
    return TD_OK;
}

/* ---- MirrorPadGrad ---- */

static td_status fold_shape(td_kernel *kernel) {
    mirroring mirror;
    TD_TRY(read_mirroring(kernel, true, &mirror));
    return td_array_resize(kernel, &kernel->inputs[0], &mirror.inner);
}

/* Copies a box to a dense temporary. */
static td_status pack(td_kernel *kernel, const td_shape *box, const td_layout *from,
                      td_layout *out_packed) {
    td_layout_init_dense(out_packed, NULL, box);
    TD_TRY(td_kernel_temporary(kernel, td_shape_count(box), td_dtype_size(kernel->inputs[0].dtype),
                               &out_packed->data));
    return copy(kernel, box, out_packed, from);
}

/* The loops that add take only dense arrays. */
static td_status add_to_original(td_kernel *kernel, const reflection *part) {
    td_dtype dtype = kernel->inputs[0].dtype;
    td_layout sums, terms;
    TD_TRY(pack(kernel, &part->box, &part->original, &sums));
    TD_TRY(pack(kernel, &part->box, &part->margin, &terms));
    td_array sum = {sums.data, &part->box, dtype, td_compute_dtype(dtype)}, term = sum;
    term.data = terms.data;
    td_mapping map = {TD_FORMULA_add, 2, .operands = {sum, term}, .result = sum};
    TD_TRY(td_mapping_run(&map, kernel));
    return copy(kernel, &part->box, &part->original, &sums);
}

static td_status fold_run(td_kernel *kernel) {
    mirroring mirror;
    TD_TRY(read_mirroring(kernel, true, &mirror));
    td_layout from, draft;
    td_layout_init(&from, &kernel->inputs[0]);
    TD_TRY(pack(kernel, &mirror.padded, &from, &draft));
    for (int axis = 0; axis < mirror.inner.rank; axis++) {
        for (int side = BEFORE; side <= AFTER; side++) {
            reflection part = reflect(&mirror, draft.data, axis, side);
            if (td_shape_count(&part.box) > 0) {
                TD_TRY(add_to_original(kernel, &part));
            }
        }
    }
    td_shape box;
    crop(&mirror, draft.data, mirror.inner.rank, &box, &from);
    return td_array_copy_to_output(kernel, &from);
}

/* Each op is the other's gradient. */
static void mirror_gradient(td_gradient *gradient) {
    gradient->results[0] = td_emit_with(gradient, gradient->op->data,
                                        TD_EDGES(gradient->upstream[0], gradient->inputs[1]),
                                        TD_ATTRS({"mode", gradient->attrs[MODE]}));
}

static const td_op ops[] = {
    {
        .name = "MirrorPad",
        .summary = "Pads with reflections: mode SYMMETRIC repeats the edge, and REFLECT does not.",
        .inputs = "input: T, paddings: host Tpaddings",
        .outputs = "output: T",
        .attrs = "mode: string, T: any, Tpaddings: index = int32",
        .shape = pad_shape,
        .run = TD_ANY_DEVICE(pad_run),
        .gradient = mirror_gradient,
        .data = "MirrorPadGrad",
    },
    {
        .name = "MirrorPadGrad",
        .summary = "Crops what MirrorPad added, summing each element into the one it mirrored.",
        .inputs = "input: T, paddings: host Tpaddings",
        .outputs = "output: T",
        .attrs = "mode: string, T: real, Tpaddings: index = int32",
        .shape = fold_shape,
        .run = TD_ANY_DEVICE(fold_run),
        .gradient = mirror_gradient,
        .data = "MirrorPad",
    },
};

TD_OP_FAMILY(mirror, "Mirroring", ops);
