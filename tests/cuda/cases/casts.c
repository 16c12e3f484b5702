/* Every pair of dtypes that a GPU casts between. */
#include "tests/cuda/conformance.h"

static const td_dtype_set castable = TD_REALS | TD_FLOAT8S | TD_DTYPE_BIT(TD_BOOL);

/* Ties, and the ends of each dtype's range. The last three do not fill a pack. */
static const number ordinary[] = {
    0,        -0.0,    1,           -1,           0.75,        -2.5,     1.0625,     1.1875,
    127,      -129,    255,         300,          448,         2049,     0x1.ffcp15, -40000,
    0x1p-9,   0x3p-25, 0x1.81p-8,   0x1.010001p0, 0x1p24 + 1,  -0x1p31L, 0x1p31L,    0x1p32L - 1,
    -0x1p63L, 0x1p63L, 0x1p64L - 1, 0x1.55p-130,  0x1p53L + 1, 1e30L,    1.0L / 3};
static const number special[] = {INFINITY, -INFINITY, NAN, 1, NAN};

static void cast(td_value *input, td_dtype to, bool truncates) {
    conform("Cast", INPUTS(input),
            TD_ATTRS({"DstT", TD_TYPE_ATTR(to)}, {"Truncate", TD_BOOL_ATTR(truncates)}), 0);
}

static void try_cast(const char *op, td_dtype from) {
    (void)op;
    bool is_float = td_dtype_in(from, TD_FLOATS | TD_FLOAT8S);
    td_value *edges = numbers_from(from, SHAPE(COUNT_OF(ordinary)), ordinary);
    FOR_EACH_DTYPE(to, castable) {
        cast(edges, to, false);
        cast(any_sample(from, SHAPE(83)), to, false);
        if (is_float) {
            cast(edges, to, true);
            cast(numbers_from(from, SHAPE(COUNT_OF(special)), special), to, true);
            cast(numbers(from, SCALAR, 1.9999), to, to % 2);
        }
    }
    cast(any_sample(from, SHAPE(0)), TD_FLOAT16, false);
    if (from == TD_UINT8) {
        cast(any_sample(from, SHAPE(grid_threads() * 4 + 259)), TD_FLOAT32, false);
    }
}

CONFORMANCE_CASES(casts, {"Cast", try_cast, "SrcT"});
