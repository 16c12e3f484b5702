/* A tensor's values, nested by dimension, on standard output. */
#pragma once

#include <stdbool.h>
#include <tensord/tensord.h>

/* NumPy's defaults. */
enum { MOST_UNELIDED = 1000, EDGE_ITEMS = 3 };

/* In NumPy's layout. Unless `all` is set, a large tensor shows only the ends of each dimension. */
void print_values(const td_view *view, bool all);

/* Only the ends of each dimension, however few elements there are. */
void print_elided_values(const td_view *view);

/* Every value, as nested arrays. */
void print_values_json(const td_view *view);
