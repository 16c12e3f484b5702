/* A tensor's values, nested by dimension, on standard output. */
#pragma once

#include <stdbool.h>
#include <tensord/tensord.h>

/* In NumPy's layout. Unless `all` is set, a large tensor shows only the ends of each dimension. */
void print_values(const td_view *view, bool all);

/* Every value, as nested arrays. */
void print_values_json(const td_view *view);
