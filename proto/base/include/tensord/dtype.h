/* The element types of tensors, and the limit on their rank. */
#ifndef TENSORD_DTYPE_H
#define TENSORD_DTYPE_H

#include <stddef.h>
#include <tensord/status.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { TD_MAX_RANK = 12 };

/* Numbered as TensorFlow's DataType. */
typedef enum td_dtype {
    TD_NO_DTYPE = 0,
    TD_FLOAT32 = 1,
    TD_FLOAT64 = 2,
    TD_INT32 = 3,
    TD_UINT8 = 4,
    TD_INT16 = 5,
    TD_INT8 = 6,
    TD_STRING = 7, /* elements are td_string */
    TD_COMPLEX64 = 8,
    TD_INT64 = 9,
    TD_BOOL = 10, /* one byte; any value but 0 is true */
    TD_BFLOAT16 = 14,
    TD_UINT16 = 17,
    TD_COMPLEX128 = 18,
    TD_FLOAT16 = 19,
    TD_RESOURCE = 20, /* only on the edges of a graph: never stored, fed or fetched */
    TD_UINT32 = 22,
    TD_UINT64 = 23,
    TD_FLOAT8_E5M2 = 24,
    TD_FLOAT8_E4M3FN = 25
} td_dtype;

/* Any bytes, with no terminator. */
typedef struct td_string {
    const char *data;
    size_t size;
} td_string;

/* NumPy's name, such as "float32"; "unknown" for a number that is no dtype. */
TD_API const char *td_dtype_name(td_dtype dtype);

/* The inverse of td_dtype_name; TD_NO_DTYPE for any other text. */
TD_API td_dtype td_dtype_from_name(const char *name);

/* Bytes per element; 0 for what cannot be stored. */
TD_API size_t td_dtype_size(td_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif
