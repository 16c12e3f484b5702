/* A template for casts.cuh. */

TD_CAST_FORMULAS(TD_CAST_OVERLOAD)
