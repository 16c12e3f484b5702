/* What td_softmax computes. GPU compilers take this file too. */
#pragma once

typedef enum td_softmax_kind {
    TD_SOFTMAX_PLAIN,
    TD_SOFTMAX_LOG,
    TD_SOFTMAX_CROSS_ENTROPY,
    TD_SOFTMAX_SPARSE_CROSS_ENTROPY, /* each row's label is the index of its class */
} td_softmax_kind;
