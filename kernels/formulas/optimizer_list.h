/* The steps of optimizers.h, by name. */
#pragma once

enum { TD_MAX_OPTIMIZER_VARIABLES = 4, TD_MAX_OPTIMIZER_SETTINGS = 6 };

/* X(name, the count of the variable and its slots). */
#define TD_OPTIMIZERS(X)                                                                           \
    X(descent, 1)                                                                                  \
    X(momentum, 2)                                                                                 \
    X(nesterov, 2)                                                                                 \
    X(adagrad, 2)                                                                                  \
    X(frozen_adagrad, 2)                                                                           \
    X(adagrad_v2, 2)                                                                               \
    X(frozen_adagrad_v2, 2)                                                                        \
    X(rmsprop, 3)                                                                                  \
    X(centered_rmsprop, 4)                                                                         \
    X(adam, 3)                                                                                     \
    X(nesterov_adam, 3)

#define TD_OPTIMIZER_CONSTANT(name, variable_count) TD_OPTIMIZER_##name,
typedef enum td_optimizer { TD_OPTIMIZERS(TD_OPTIMIZER_CONSTANT) TD_OPTIMIZER_COUNT } td_optimizer;
#undef TD_OPTIMIZER_CONSTANT
