/* A template for copy_loops.c: the casts from one type, and their table. */

TD_CAST_FORMULAS(DEFINE_CAST)

static td_convert_loop *const TYPED(casts)[TD_DTYPE_LIMIT] = {TD_CAST_FORMULAS(CAST_ENTRY)};
