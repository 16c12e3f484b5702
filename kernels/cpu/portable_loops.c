/* Stamps the loops that every instruction set shares. */
#include "kernels/cpu/block_loop.h"

#define DEFINE_BLOCK(name, arity, type, ...)                                                       \
    DECLARE_PORTABLE(name, arity)                                                                  \
    DEFINE_BLOCK_NAMED(TYPED(td_##name##_block), TYPED(td_##name), arity, type)

#define DEFINE_SCAN(name)                                                                          \
    static void TYPED(name##_scan)(void *results, const void *terms, int64_t count, int64_t step,  \
                                   void *total, bool is_exclusive) {                               \
        T before = *(T *)total;                                                                    \
        for (int64_t i = 0; i < count; i++) {                                                      \
            T after = TYPED(td_##name)(before, ((const T *)terms)[i * step]);                      \
            ((T *)results)[i * step] = is_exclusive ? before : after;                              \
            before = after;                                                                        \
        }                                                                                          \
        *(T *)total = before;                                                                      \
    }

#define TD_TEMPLATE "kernels/cpu/typed_portable_loops.h"
#include "kernels/formulas/each_type.h"

td_scan_loop *td_scan_loop_for(td_formula formula, td_dtype dtype) {
    static td_scan_loop *const sums[TD_DTYPE_LIMIT] = {TD_BY_DTYPE(add_scan)};
    static td_scan_loop *const products[TD_DTYPE_LIMIT] = {TD_BY_DTYPE(multiply_scan)};
    return (formula == TD_FORMULA_add ? sums : products)[td_compute_dtype(dtype)];
}
