#include "client/cli/wire.h"

#include <stdlib.h>
#include <string.h>

enum wire_type { VARINT = 0, EIGHT_BYTES = 1, DELIMITED = 2, FOUR_BYTES = 5 };

static void put_varint(FILE *message, uint64_t value) {
    for (; value >= 0x80; value >>= 7) {
        fputc((int)(value & 0x7f) | 0x80, message);
    }
    fputc((int)value, message);
}

static void put_tag(FILE *message, int field, enum wire_type type) {
    put_varint(message, (uint64_t)field << 3 | type);
}

void put_integer(FILE *message, int field, int64_t value) {
    put_tag(message, field, VARINT);
    put_varint(message, value);
}

void put_float(FILE *message, int field, float value) {
    put_tag(message, field, FOUR_BYTES);
    fwrite(&value, sizeof value, 1, message);
}

void put_double(FILE *message, int field, double value) {
    put_tag(message, field, EIGHT_BYTES);
    fwrite(&value, sizeof value, 1, message);
}

void put_bytes(FILE *message, int field, const void *bytes, size_t size) {
    put_tag(message, field, DELIMITED);
    put_varint(message, size);
    if (size) {
        fwrite(bytes, 1, size, message);
    }
}

void put_text(FILE *message, int field, const char *text) {
    put_bytes(message, field, text, strlen(text));
}

void put_message(FILE *message, int field, builder *inner) {
    char *bytes = builder_finish(inner);
    put_bytes(message, field, bytes, inner->size);
    free(bytes);
}
