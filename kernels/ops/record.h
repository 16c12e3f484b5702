/* What the ops that read or write records in strings share. Any thread. */
#pragma once

#include "kernels/kernel.h"

struct ProtobufCMessageDescriptor;

/* Makes output 0 a string for the caller to pack a message into, so that nothing is gathered.
 * Refuses a size over protobuf's limit; `what` names the message in that error. */
TD_CHECKED td_status td_record_allocate(td_kernel *kernel, const char *what, size_t size,
                                        uint8_t **out_bytes);

/* td_message_unpack, of a string element. */
TD_CHECKED td_status td_record_unpack(const struct ProtobufCMessageDescriptor *descriptor,
                                      td_string record, td_scratch *scratch, void *out_message);

/* The bytes of all the strings of a tensor. */
size_t td_record_total_size(const td_value *strings);

/* Orders structures that start with a td_string, for qsort and bsearch. */
int td_record_compare_keys(const void *a, const void *b);
/* Likewise, but in the order of a dictionary, which is slower. */
int td_record_compare_bytes(const void *a, const void *b);

/* Without the ASCII white space at its ends. */
td_string td_record_strip(td_string text);

/* Reads a float32, a float64 or an integer of 32 or 64 bits. Spaces may stand around it. A float
 * out of range becomes infinity or zero. */
TD_CHECKED td_status td_record_parse_number(td_string text, td_dtype dtype, void *out_number);

typedef struct td_record_quotation {
    char text[128];
} td_record_quotation;

/* The start of a string, fit for an error. By value, for argument lists. */
td_record_quotation td_record_quote(td_string text);

/* A cost function, for a kernel that parses all of its inputs. */
double td_record_cost(const td_kernel *kernel);
