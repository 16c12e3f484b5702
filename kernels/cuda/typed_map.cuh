/* A template for map.cu: applying a formula that is known only at run time. */

template <int Count>
TD_DEVICE void apply_packed(int formula, const T *x, const T *y, const T *z, T *results) {
    switch (formula) {
#if T_IS_FLOAT
        TD_PACKED_FLOAT_FORMULAS(APPLY)
#else
        TD_PACKED_INTEGER_FORMULAS(APPLY)
#endif
    }
}

template <int Count>
TD_DEVICE void apply_any(int formula, const T *x, const T *y, const T *z, T *results) {
    switch (formula) {
        TD_REAL_FORMULAS(APPLY)
        TD_MAINLY_FLOAT_FORMULAS(APPLY)
        TD_SERIAL_REAL_FORMULAS(APPLY)
#if T_IS_FLOAT
        TD_FLOAT_FORMULAS(APPLY)
        TD_SERIAL_FLOAT_FORMULAS(APPLY)
#endif
    }
}

TD_DEVICE T add(T x, T y) {
    return TYPED(td_add)(x, y);
}
