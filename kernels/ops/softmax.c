/* Softmax and cross-entropy. */
#include "kernels/primitives/softmax.h"
#include "kernels/gradient.h"
#include "kernels/ops/families.h"

#include <inttypes.h>

static td_status softmax_shape(td_kernel *kernel) {
    if (kernel->inputs[0].shape.rank == 0) {
        return td_invalid("logits must have at least one axis, but are a scalar");
    }
    return td_shape_like_input(kernel);
}

static td_status softmax_run(td_kernel *kernel) {
    return td_softmax_run(
        kernel, &(td_softmax){TD_SOFTMAX_PLAIN, &kernel->inputs[0], .result = &kernel->outputs[0]});
}

static td_status log_softmax_run(td_kernel *kernel) {
    return td_softmax_run(
        kernel, &(td_softmax){TD_SOFTMAX_LOG, &kernel->inputs[0], .result = &kernel->outputs[0]});
}

static td_status cross_entropy_shape(td_kernel *kernel) {
    const td_shape *features = &kernel->inputs[0].shape, *labels = &kernel->inputs[1].shape;
    td_shape *shape = &kernel->outputs[1].shape;
    TD_TRY(td_shape_broadcast(features, labels, shape));
    if (shape->rank != 2) {
        return td_invalid("features and labels must broadcast to a matrix, but are %s and %s",
                          td_shape_text(features).text, td_shape_text(labels).text);
    }
    kernel->outputs[0].shape = (td_shape){1, {shape->dims[0]}};
    return TD_OK;
}

static td_status run_with_labels(td_kernel *kernel, td_softmax_kind kind) {
    td_softmax softmax = {kind, .logits = &kernel->inputs[0], .labels = &kernel->inputs[1],
                          .result = &kernel->outputs[1], .losses = &kernel->outputs[0]};
    return td_softmax_run(kernel, &softmax);
}

static td_status cross_entropy_run(td_kernel *kernel) {
    return run_with_labels(kernel, TD_SOFTMAX_CROSS_ENTROPY);
}

static td_status sparse_cross_entropy_shape(td_kernel *kernel) {
    const td_shape *features = &kernel->inputs[0].shape, *labels = &kernel->inputs[1].shape;
    TD_TRY(td_kernel_expect_rank(kernel, 0, "features", 2));
    TD_TRY(td_kernel_expect_rank(kernel, 1, "labels", 1));
    if (labels->dims[0] != features->dims[0] || features->dims[1] == 0) {
        return td_invalid("features must have a row for each label, and at least one class, but "
                          "are %s for labels of %s",
                          td_shape_text(features).text, td_shape_text(labels).text);
    }
    kernel->outputs[0].shape = *labels;
    kernel->outputs[1].shape = *features;
    return TD_OK;
}

static td_status sparse_cross_entropy_run(td_kernel *kernel) {
    const td_value *features = &kernel->inputs[0], *labels = &kernel->inputs[1];
    int64_t classes = features->shape.dims[1];
    for (int64_t row = 0; row < labels->shape.dims[0]; row++) {
        int64_t label = td_value_index(labels, row);
        if (label < 0 || label >= classes) {
            return td_invalid("labels[%" PRId64 "] is %" PRId64 ", which is not in [0, %" PRId64
                              ")",
                              row, label, classes);
        }
    }
    return run_with_labels(kernel, TD_SOFTMAX_SPARSE_CROSS_ENTROPY);
}

static td_edge sum_classes(td_gradient *gradient, td_edge edge) {
    return td_emit_with(gradient, "Sum", TD_EDGES(edge, td_emit_int(gradient, -1)),
                        TD_ATTRS({"keep_dims", TD_BOOL_ATTR(true)}));
}

static td_edge through_softmax(td_gradient *gradient, td_edge upstream, td_edge probabilities) {
    td_edge mean = sum_classes(gradient, td_emit(gradient, "Mul", upstream, probabilities));
    return td_emit(gradient, "Mul", td_emit(gradient, "Sub", upstream, mean), probabilities);
}

static void softmax_gradient(td_gradient *gradient) {
    gradient->results[0] = through_softmax(gradient, gradient->upstream[0], gradient->outputs[0]);
}

static void log_softmax_gradient(td_gradient *gradient) {
    td_edge upstream = gradient->upstream[0];
    td_edge probabilities = td_emit(gradient, "Exp", gradient->outputs[0]);
    td_edge shares = td_emit(gradient, "Mul", sum_classes(gradient, upstream), probabilities);
    gradient->results[0] = td_emit(gradient, "Sub", upstream, shares);
}

/* Either edge may be absent. */
static td_edge add_present(td_gradient *gradient, td_edge a, td_edge b) {
    return a.node && b.node ? td_emit(gradient, "AddV2", a, b) : a.node ? a : b;
}

static td_edge weigh_rows(td_gradient *gradient, td_edge edge) {
    td_edge weights =
        td_emit(gradient, "ExpandDims", gradient->upstream[0], td_emit_int(gradient, -1));
    return td_emit(gradient, "Mul", weights, edge);
}

/* As in TensorFlow, this supposes that each row of labels sums to 1. */
static td_edge logits_gradient(td_gradient *gradient, td_edge logits) {
    td_edge by_loss = {0}, by_backprop = {0};
    if (gradient->upstream[0].node) {
        by_loss = weigh_rows(gradient, gradient->outputs[1]);
    }
    if (gradient->upstream[1].node) {
        by_backprop =
            through_softmax(gradient, gradient->upstream[1], td_emit(gradient, "Softmax", logits));
    }
    return add_present(gradient, by_loss, by_backprop);
}

static void cross_entropy_gradient(td_gradient *gradient) {
    td_edge logits = td_emit(gradient, "BroadcastTo", gradient->inputs[0],
                             td_emit(gradient, "Shape", gradient->outputs[1]));
    td_edge against_labels = gradient->upstream[1];
    if (gradient->upstream[0].node) {
        td_edge by_loss = weigh_rows(gradient, td_emit(gradient, "LogSoftmax", logits));
        against_labels = add_present(gradient, by_loss, against_labels);
    }
    gradient->results[0] =
        td_emit_unbroadcast(gradient, logits_gradient(gradient, logits), gradient->inputs[0]);
    gradient->results[1] = td_emit(
        gradient, "Neg", td_emit_unbroadcast(gradient, against_labels, gradient->inputs[1]));
}

static void sparse_cross_entropy_gradient(td_gradient *gradient) {
    gradient->results[0] = logits_gradient(gradient, gradient->inputs[0]);
}

static const td_op ops[] = {
    {"Softmax", "Turns logits into probabilities along the last axis.", "logits: T", "softmax: T",
     "T: floating", TD_OP_IN_PLACE, softmax_shape, .run = TD_ANY_DEVICE(softmax_run),
     .gradient = softmax_gradient},
    {"LogSoftmax", "The logarithm of Softmax, without its underflow.", "logits: T", "logsoftmax: T",
     "T: floating", .shape = softmax_shape, .run = TD_ANY_DEVICE(log_softmax_run),
     .gradient = log_softmax_gradient},
    {"SoftmaxCrossEntropyWithLogits",
     "Each row's cross-entropy between the labels and the softmax of the features, and its "
     "gradient.",
     "features: T, labels: T", "loss: T, backprop: T", "T: floating", .shape = cross_entropy_shape,
     .run = TD_ANY_DEVICE(cross_entropy_run), .gradient = cross_entropy_gradient},
    {"SparseSoftmaxCrossEntropyWithLogits",
     "The same, where each row's label is the index of its class.",
     "features: T, labels: host Tlabels", "loss: T, backprop: T",
     "T: floating, Tlabels: index = int64", .shape = sparse_cross_entropy_shape,
     .run = TD_ANY_DEVICE(sparse_cross_entropy_run), .gradient = sparse_cross_entropy_gradient},
};

TD_OP_FAMILY(softmax, "Softmax", ops);
