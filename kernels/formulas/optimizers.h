/* A template for each_type.h: what each optimizer does to one element.
 *
 * `state` is the element of the variable and then of each slot, and `settings` are the scalars.
 * Both come in the order of the op's inputs. */

#if T_IS_FLOAT

TD_INLINE T TYPED(td_moving_average)(T average, T sample, T decay) {
    return average + (sample - average) * (1 - decay);
}

TD_INLINE void TYPED(td_step_descent)(T *state, const T *settings, T gradient) {
    state[0] -= settings[0] * gradient;
}

TD_INLINE void TYPED(td_step_momentum)(T *state, const T *settings, T gradient) {
    T rate = settings[0], momentum = settings[1];
    state[1] = state[1] * momentum + gradient;
    state[0] -= state[1] * rate;
}

TD_INLINE void TYPED(td_step_nesterov)(T *state, const T *settings, T gradient) {
    T rate = settings[0], momentum = settings[1];
    state[1] = state[1] * momentum + gradient;
    state[0] -= gradient * rate + state[1] * momentum * rate;
}

TD_INLINE void TYPED(td_step_frozen_adagrad)(T *state, const T *settings, T gradient) {
    state[0] -= settings[0] * gradient / MATH(sqrt)(state[1]);
}

TD_INLINE void TYPED(td_step_adagrad)(T *state, const T *settings, T gradient) {
    state[1] += gradient * gradient;
    TYPED(td_step_frozen_adagrad)(state, settings, gradient);
}

TD_INLINE void TYPED(td_step_frozen_adagrad_v2)(T *state, const T *settings, T gradient) {
    T rate = settings[0], epsilon = settings[1];
    state[0] -= rate * gradient / (MATH(sqrt)(state[1]) + epsilon);
}

TD_INLINE void TYPED(td_step_adagrad_v2)(T *state, const T *settings, T gradient) {
    state[1] += gradient * gradient;
    TYPED(td_step_frozen_adagrad_v2)(state, settings, gradient);
}

/* Moves the variable by a velocity that gains the gradient over its standard deviation. */
TD_INLINE void TYPED(td_glide)(T *variable, T *velocity, const T *settings, T gradient,
                               T variance) {
    T rate = settings[0], momentum = settings[2], epsilon = settings[3];
    *velocity = *velocity * momentum + gradient * rate / MATH(sqrt)(variance + epsilon);
    *variable -= *velocity;
}

TD_INLINE void TYPED(td_step_rmsprop)(T *state, const T *settings, T gradient) {
    T decay = settings[1];
    state[1] = TYPED(td_moving_average)(state[1], gradient * gradient, decay);
    TYPED(td_glide)(&state[0], &state[2], settings, gradient, state[1]);
}

TD_INLINE void TYPED(td_step_centered_rmsprop)(T *state, const T *settings, T gradient) {
    T decay = settings[1];
    state[1] = TYPED(td_moving_average)(state[1], gradient, decay);
    state[2] = TYPED(td_moving_average)(state[2], gradient * gradient, decay);
    TYPED(td_glide)(&state[0], &state[3], settings, gradient, state[2] - state[1] * state[1]);
}

TD_INLINE void TYPED(td_adam)(T *state, const T *settings, T gradient, bool looks_ahead) {
    T beta1_power = settings[0], beta2_power = settings[1];
    T beta1 = settings[3], beta2 = settings[4], epsilon = settings[5];
    T rate = settings[2] * MATH(sqrt)(1 - beta2_power) / (1 - beta1_power);
    state[1] = TYPED(td_moving_average)(state[1], gradient, beta1);
    state[2] = TYPED(td_moving_average)(state[2], gradient * gradient, beta2);
    T direction = looks_ahead ? gradient * (1 - beta1) + beta1 * state[1] : state[1];
    state[0] -= direction * rate / (MATH(sqrt)(state[2]) + epsilon);
}

TD_INLINE void TYPED(td_step_adam)(T *state, const T *settings, T gradient) {
    TYPED(td_adam)(state, settings, gradient, false);
}

TD_INLINE void TYPED(td_step_nesterov_adam)(T *state, const T *settings, T gradient) {
    TYPED(td_adam)(state, settings, gradient, true);
}

#endif
