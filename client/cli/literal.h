/* Tensors written in JSON, as `show --json` writes them. */
#pragma once

#include "client/cli/json.h"

/* `value` is an element, lists of them nested by dimension, or an object with those as "value" and
 * with a "dtype". With neither that nor `dtype`, numbers are int32 (int64 if they need it) or
 * float32. The caller releases the result. */
TD_CHECKED td_status literal_tensor(td_session *session, const json_t *value, td_dtype dtype,
                                    td_tensor **out_tensor);

TD_CHECKED td_status read_dtype(const json_t *name, td_dtype *out_dtype);

/* A number, or "NaN", "Infinity" or "-Infinity". */
bool read_real(const json_t *value, double *out_real);

/* Fails, saying what was expected and quoting the start of what was found. */
TD_CHECKED td_status unexpected(const json_t *found, const char *expected);
