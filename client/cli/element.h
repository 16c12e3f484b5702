/* One element of a tensor, of any stored dtype, as text. */
#pragma once

#include <stdbool.h>
#include <tensord/tensord.h>

/* As NumPy writes it, and safe for a terminal. A long string is cut unless `whole` is set. The
 * caller frees the result. */
char *element_text(const td_view *view, size_t index, bool whole);

void print_element_json(const td_view *view, size_t index);

/* A finite number, with the digits that tell it from its neighbours in a floating or complex dtype.
 * The caller frees it. */
char *float_text(td_dtype dtype, double value);
