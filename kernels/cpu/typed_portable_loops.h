/* A template for portable_loops.c: the loops of one type. */

#if T_IS_FLOAT
PORTABLE_FLOAT_FORMULAS(DEFINE_BLOCK)
#else
PORTABLE_INTEGER_FORMULAS(DEFINE_BLOCK)
#endif

DEFINE_SCAN(add)
DEFINE_SCAN(multiply)
