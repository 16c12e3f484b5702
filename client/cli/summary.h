/* A tensor's statistics, for people and as JSON. `dtype` is the tensor's. */
#pragma once

#include "client/cli/json.h"
#include "client/cli/statistics.h"
#include "client/cli/table.h"

/* Adds rows to a table of two columns. */
void add_statistics_fields(table *fields, const statistics *found, td_dtype dtype);
void print_histogram(const statistics *found);
void print_statistics_json(const statistics *found, td_dtype dtype);
