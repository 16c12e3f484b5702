/* Writing protobuf's wire format, as much of it as a GraphDef needs. */
#pragma once

#include "client/cli/text.h"

/* Also for bools and enums. */
void put_integer(FILE *message, int field, int64_t value);
void put_float(FILE *message, int field, float value);
void put_double(FILE *message, int field, double value);
void put_bytes(FILE *message, int field, const void *bytes, size_t size);
void put_text(FILE *message, int field, const char *text);
/* Finishes the builder, and frees what it built. */
void put_message(FILE *message, int field, builder *inner);
