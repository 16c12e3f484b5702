/* Softmax and cross-entropy. */
#include "kernels/cpu/softmax.h"
#include "kernels/gradient.h"
#include "kernels/ops/families.h"

static td_status softmax_shape(td_kernel *kernel) {
    if (kernel->inputs[0].shape.rank == 0) {
        return td_invalid("logits must have at least one axis, but are a scalar");
    }
    return td_shape_like_input(kernel);
}

static td_status softmax_run(td_kernel *kernel) {
    return td_softmax(kernel, &kernel->inputs[0], &kernel->outputs[0]);
}

static td_status log_softmax_run(td_kernel *kernel) {
    return td_log_softmax(kernel, &kernel->inputs[0], &kernel->outputs[0]);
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

static td_status cross_entropy_run(td_kernel *kernel) {
    return td_cross_entropy(kernel, &kernel->inputs[0], &kernel->inputs[1], &kernel->outputs[0],
                            &kernel->outputs[1]);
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

/* As in TensorFlow, the gradient for the features supposes that each row of labels sums to 1. */
static void cross_entropy_gradient(td_gradient *gradient) {
    td_edge backprop = gradient->outputs[1];
    td_edge logits =
        td_emit(gradient, "BroadcastTo", gradient->inputs[0], td_emit(gradient, "Shape", backprop));
    td_edge for_features = {0}, against_labels = {0};
    if (gradient->upstream[0].node) {
        td_edge weights =
            td_emit(gradient, "ExpandDims", gradient->upstream[0], td_emit_int(gradient, -1));
        for_features = td_emit(gradient, "Mul", weights, backprop);
        against_labels = td_emit(gradient, "Mul", weights, td_emit(gradient, "LogSoftmax", logits));
    }
    td_edge upstream = gradient->upstream[1];
    if (upstream.node) {
        td_edge more = through_softmax(gradient, upstream, td_emit(gradient, "Softmax", logits));
        for_features = add_present(gradient, for_features, more);
        against_labels = add_present(gradient, against_labels, upstream);
    }
    gradient->results[0] = td_emit_unbroadcast(gradient, for_features, gradient->inputs[0]);
    gradient->results[1] = td_emit(
        gradient, "Neg", td_emit_unbroadcast(gradient, against_labels, gradient->inputs[1]));
}

static const td_op ops[] = {
    {"Softmax", "Turns logits into probabilities along the last axis.", "logits: T", "softmax: T",
     "T: floating", TD_OP_IN_PLACE, softmax_shape, .run = {softmax_run},
     .gradient = softmax_gradient},
    {"LogSoftmax", "The logarithm of Softmax, without its underflow.", "logits: T", "logsoftmax: T",
     "T: floating", .shape = softmax_shape, .run = {log_softmax_run},
     .gradient = log_softmax_gradient},
    {"SoftmaxCrossEntropyWithLogits",
     "Each row's cross-entropy between the labels and the softmax of the features, and its "
     "gradient.",
     "features: T, labels: T", "loss: T, backprop: T", "T: floating", .shape = cross_entropy_shape,
     .run = {cross_entropy_run}, .gradient = cross_entropy_gradient},
};

TD_OP_FAMILY(softmax, "Softmax", ops);
