/* Converting arrays between dtypes. Any thread. */
#pragma once

#include "proto/base/dtype.h"

/* Between any two stored dtypes but string, as Cast does; or a plain copy of any dtype. The arrays
 * do not overlap. */
void td_convert(void *to, td_dtype to_dtype, const void *from, td_dtype from_dtype, int64_t count);

/* The bits of a double that truncation clears, on the way between these dtypes. */
uint64_t td_truncated_bits(td_dtype to_dtype, td_dtype from_dtype);

/* td_convert, but a float that loses precision is rounded towards zero. */
void td_convert_truncating(void *to, td_dtype to_dtype, const void *from, td_dtype from_dtype,
                           int64_t count);
