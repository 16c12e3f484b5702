/* There is a loop for each pair of the types that arithmetic is done in. Any other dtype has one of
 * those as its carrier, and is unpacked to it or packed from it a block at a time. */
#include "kernels/cpu/convert.h"

#include "kernels/cpu/loops.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { BLOCK = 512 };

typedef union block {
    float singles[BLOCK];
    double doubles[BLOCK];
} block;

static td_dtype carrier_of(td_dtype dtype) {
    switch (dtype) {
    case TD_COMPLEX64:
        return TD_FLOAT32;
    case TD_COMPLEX128:
        return TD_FLOAT64;
    default:
        return td_compute_dtype(dtype);
    }
}

/* Copies real parts: a step of 2 passes over the imaginary ones. */
static void copy_parts(void *to, int to_step, const void *from, int from_step, td_dtype dtype,
                       int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (dtype == TD_COMPLEX64) {
            ((float *)to)[i * to_step] = ((const float *)from)[i * from_step];
        } else {
            ((double *)to)[i * to_step] = ((const double *)from)[i * from_step];
        }
    }
}

static void unpack(const td_copy_loops *loops, void *to, const void *from, td_dtype dtype,
                   int64_t count) {
    if (dtype == TD_BOOL) {
        loops->casts[TD_UINT8][TD_BOOL](to, from, count);
    } else if (td_dtype_in(dtype, TD_COMPLEXES)) {
        copy_parts(to, 1, from, 2, dtype, count);
    } else {
        loops->widen[dtype](to, from, count);
    }
}

static void pack(const td_copy_loops *loops, void *to, td_dtype dtype, const void *from,
                 int64_t count) {
    if (td_dtype_in(dtype, TD_COMPLEXES)) {
        memset(to, 0, (size_t)count * td_dtype_size(dtype));
        copy_parts(to, 2, from, 1, dtype, count);
    } else {
        loops->narrow[dtype](to, from, count);
    }
}

/* Of the floating dtypes; 0 for the others. */
static int fraction_width(td_dtype dtype) {
    static const int widths[TD_DTYPE_LIMIT] = {
        [TD_FLOAT64] = 52, [TD_COMPLEX128] = 52, [TD_FLOAT32] = 23,      [TD_COMPLEX64] = 23,
        [TD_FLOAT16] = 10, [TD_BFLOAT16] = 7,    [TD_FLOAT8_E4M3FN] = 3, [TD_FLOAT8_E5M2] = 2};
    return widths[dtype];
}

uint64_t td_truncated_bits(td_dtype to_dtype, td_dtype from_dtype) {
    int kept = fraction_width(to_dtype);
    return kept && kept < fraction_width(from_dtype)
               ? ((uint64_t)1 << (fraction_width(TD_FLOAT64) - kept)) - 1
               : 0;
}

/* A NaN may have no other bits, so it stays. */
static void truncate_block(double *numbers, uint64_t dropped, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, &numbers[i], sizeof bits);
        bits = isnan(numbers[i]) ? bits : bits & ~dropped;
        memcpy(&numbers[i], &bits, sizeof bits);
    }
}

static void convert_by_blocks(const td_copy_loops *loops, char *to, td_dtype to_dtype,
                              const char *from, td_dtype from_dtype, int64_t count) {
    td_dtype from_carrier = carrier_of(from_dtype);
    td_dtype to_carrier = to_dtype == TD_BOOL ? TD_BOOL : carrier_of(to_dtype);
    td_convert_loop *const *casts = loops->casts[from_carrier];
    assert(casts && casts[to_carrier]);
    size_t to_size = td_dtype_size(to_dtype), from_size = td_dtype_size(from_dtype);
    for (int64_t done = 0; done < count; done += BLOCK) {
        int64_t length = count - done < BLOCK ? count - done : BLOCK;
        _Alignas(64) block unpacked, cast;
        const void *source = from + done * from_size;
        void *target = to + done * to_size;
        if (from_carrier != from_dtype) {
            unpack(loops, &unpacked, source, from_dtype, length);
            source = &unpacked;
        }
        if (to_carrier == to_dtype) {
            casts[to_carrier](target, source, length);
        } else {
            casts[to_carrier](&cast, source, length);
            pack(loops, target, to_dtype, &cast, length);
        }
    }
}

void td_convert(void *to, td_dtype to_dtype, const void *from, td_dtype from_dtype, int64_t count) {
    const td_copy_loops *loops = TD_ISA_PICK(td_copy_loops);
    if (to_dtype == from_dtype) {
        memcpy(to, from, (size_t)count * td_dtype_size(to_dtype));
    } else if (loops->casts[from_dtype] && loops->casts[from_dtype][to_dtype]) {
        loops->casts[from_dtype][to_dtype](to, from, count);
    } else if (td_dtype_in(to_dtype, TD_COMPLEXES) && td_dtype_in(from_dtype, TD_COMPLEXES)) {
        loops->casts[carrier_of(from_dtype)][carrier_of(to_dtype)](to, from, 2 * count);
    } else if (to_dtype == carrier_of(from_dtype)) {
        unpack(loops, to, from, from_dtype, count);
    } else if (from_dtype == carrier_of(to_dtype)) {
        pack(loops, to, to_dtype, from, count);
    } else {
        convert_by_blocks(loops, to, to_dtype, from, from_dtype, count);
    }
}

void td_convert_truncating(void *to, td_dtype to_dtype, const void *from, td_dtype from_dtype,
                           int64_t count) {
    uint64_t dropped = td_truncated_bits(to_dtype, from_dtype);
    if (!dropped) {
        td_convert(to, to_dtype, from, from_dtype, count);
        return;
    }
    if (td_dtype_in(to_dtype, TD_COMPLEXES) && td_dtype_in(from_dtype, TD_COMPLEXES)) {
        td_convert_truncating(to, carrier_of(to_dtype), from, carrier_of(from_dtype), 2 * count);
        return;
    }
    for (int64_t done = 0; done < count; done += BLOCK) {
        int64_t length = count - done < BLOCK ? count - done : BLOCK;
        double numbers[BLOCK];
        td_convert(numbers, TD_FLOAT64, (const char *)from + done * td_dtype_size(from_dtype),
                   from_dtype, length);
        truncate_block(numbers, dropped, length);
        td_convert((char *)to + done * td_dtype_size(to_dtype), to_dtype, numbers, TD_FLOAT64,
                   length);
    }
}
