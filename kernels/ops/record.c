#include "kernels/ops/record.h"

#include "kernels/string_compare.h"
#include "proto/base/text.h"
#include "proto/message.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MESSAGE_BYTES = INT32_MAX, NANOSECONDS_PER_BYTE = 20 };
enum { MAX_NUMBER_BYTES = 2047 }; /* any double, written out in full */

static td_status check_size(const char *what, size_t size) {
    if (size > MAX_MESSAGE_BYTES) {
        return td_invalid("a serialized %s must be under 2 GiB, but this one takes %s", what,
                          td_size_text(size).text);
    }
    return TD_OK;
}

td_status td_record_allocate(td_kernel *kernel, const char *what, size_t size,
                             uint8_t **out_bytes) {
    TD_TRY(check_size(what, size));
    td_buffer *buffer;
    TD_TRY(td_buffer_allocate(kernel->device->host_memory, sizeof(td_string) + size, &buffer));
    kernel->outputs[0] = (td_value){TD_STRING, .buffer = buffer};
    td_string *element = buffer->data;
    *element = (td_string){(const char *)(element + 1), size};
    *out_bytes = (uint8_t *)(element + 1);
    return TD_OK;
}

td_status td_record_unpack(const ProtobufCMessageDescriptor *descriptor, td_string record,
                           td_scratch *scratch, void *out_message) {
    TD_TRY(check_size(descriptor->short_name, record.size));
    return td_message_unpack(descriptor, (const uint8_t *)record.data, record.size, scratch,
                             out_message);
}

size_t td_record_total_size(const td_value *strings) {
    const td_string *elements = td_value_data(strings);
    size_t total = 0;
    for (int64_t i = 0, count = td_value_count(strings); i < count; i++) {
        total += elements[i].size;
    }
    return total;
}

int td_record_compare_keys(const void *a, const void *b) {
    const td_string *x = a, *y = b;
    if (x->size != y->size) {
        return x->size < y->size ? -1 : 1;
    }
    return x->size ? memcmp(x->data, y->data, x->size) : 0;
}

int td_record_compare_bytes(const void *a, const void *b) {
    return td_string_compare(*(const td_string *)a, *(const td_string *)b);
}

td_string td_record_strip(td_string text) {
    while (text.size > 0 && isspace((unsigned char)text.data[0])) {
        text = (td_string){text.data + 1, text.size - 1};
    }
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1])) {
        text.size--;
    }
    return text;
}

/* Returns whether what it read fits the dtype. */
static bool scan_number(const char *text, char **out_end, td_dtype dtype, void *out_number) {
    errno = 0;
    switch (dtype) {
    case TD_FLOAT32:
        *(float *)out_number = strtof(text, out_end);
        return true;
    case TD_FLOAT64:
        *(double *)out_number = strtod(text, out_end);
        return true;
    case TD_INT32:
        return !__builtin_add_overflow(strtoll(text, out_end, 10), 0, (int32_t *)out_number);
    case TD_INT64:
        *(int64_t *)out_number = strtoll(text, out_end, 10);
        return errno == 0;
    case TD_UINT32:
        return !__builtin_add_overflow(strtoull(text, out_end, 10), 0, (uint32_t *)out_number) &&
               text[0] != '-';
    default:
        *(uint64_t *)out_number = strtoull(text, out_end, 10);
        return errno == 0 && text[0] != '-';
    }
}

td_status td_record_parse_number(td_string text, td_dtype dtype, void *out_number) {
    td_string bare = td_record_strip(text);
    if (bare.size > 0 && bare.size <= MAX_NUMBER_BYTES) {
        char terminated[MAX_NUMBER_BYTES + 1], *end;
        *(char *)mempcpy(terminated, bare.data, bare.size) = '\0';
        if (scan_number(terminated, &end, dtype, out_number) && end == terminated + bare.size) {
            return TD_OK;
        }
    }
    return td_invalid("\"%s\" is not a valid %s", td_record_quote(text).text, td_dtype_name(dtype));
}

td_record_quotation td_record_quote(td_string text) {
    td_record_quotation quotation;
    td_text_escape(text.size ? text.data : "", text.size, quotation.text, sizeof quotation.text);
    return quotation;
}

double td_record_cost(const td_kernel *kernel) {
    double bytes = 0;
    for (int i = 0; i < kernel->input_count; i++) {
        bytes += (double)kernel->inputs[i].buffer->size;
    }
    return bytes * NANOSECONDS_PER_BYTE;
}
