#include "proto/string_codec.h"

#include "proto/base/error.h"
#include "proto/varint.h"

#include <string.h>

size_t td_strings_encoded_size(const td_string *strings, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += td_varint_size(strings[i].size) + strings[i].size;
    }
    return size;
}

void td_strings_encode(const td_string *strings, size_t count, uint8_t *out_bytes) {
    for (size_t i = 0; i < count; i++) {
        out_bytes = td_varint_write(strings[i].size, out_bytes);
    }
    for (size_t i = 0; i < count; i++) {
        if (strings[i].size) {
            out_bytes = mempcpy(out_bytes, strings[i].data, strings[i].size);
        }
    }
}

td_status td_strings_decode(const uint8_t *bytes, size_t size, size_t count,
                            td_string *out_strings) {
    bytes = size ? bytes : (const uint8_t *)""; /* protobuf-c gives NULL for no bytes */
    const uint8_t *end = bytes + size;
    bool sound = true;
    for (size_t i = 0; sound && i < count; i++) {
        uint64_t length;
        sound = td_varint_read(&bytes, end, &length);
        out_strings[i].size = length;
    }
    for (size_t i = 0; sound && i < count; i++) {
        sound = out_strings[i].size <= (size_t)(end - bytes);
        out_strings[i].data = (const char *)bytes;
        bytes += sound ? out_strings[i].size : 0;
    }
    if (!sound || bytes != end) {
        return td_invalid("%zu bytes are not the encoding of %zu strings", size, count);
    }
    return TD_OK;
}
