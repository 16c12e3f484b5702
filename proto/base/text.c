#include "proto/base/text.h"

#include <stdio.h>
#include <string.h>

static bool is_control(uint32_t code) {
    bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    bool breaks_line = code == 0x2028 || code == 0x2029;
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders || breaks_line;
}

/* The length of the printable character that starts the text, or 0. */
static size_t printable_length(const char *text, size_t size) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80) {
        return !is_control(bytes[0]);
    }
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || length > size) {
        return 0;
    }
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = code >= 0xd800 && code < 0xe000;
    bool is_character = code >= smallest[length] && code <= 0x10ffff && !is_surrogate;
    return is_character && !is_control(code) ? length : 0;
}

bool td_text_is_printable(const char *text, size_t size) {
    for (size_t at = 0; at < size;) {
        size_t length = printable_length(text + at, size - at);
        if (length == 0) {
            return false;
        }
        at += length;
    }
    return true;
}

void td_text_escape(const char *text, size_t size, char *out, size_t out_size) {
    size_t written = 0;
    for (size_t at = 0; at < size;) {
        size_t length = printable_length(text + at, size - at);
        size_t needed = length ? length : strlen("\\xNN");
        if (written + needed >= out_size) {
            break;
        }
        if (length) {
            memcpy(out + written, text + at, length);
        } else {
            snprintf(out + written, needed + 1, "\\x%02x", (unsigned char)text[at]);
        }
        written += needed;
        at += length ? length : 1;
    }
    out[written] = '\0';
}

td_short_text td_size_text(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    int unit = 0;
    for (; amount >= 1024; unit++) {
        amount /= 1024;
    }
    td_short_text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0, amount, units[unit]);
    return size;
}
