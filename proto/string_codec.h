/* String tensors on the wire: every element's length as a varint, then all the bytes. This is also
 * TensorFlow's form. Any thread. */
#pragma once

#include <stdint.h>
#include <tensord/dtype.h>

size_t td_strings_encoded_size(const td_string *strings, size_t count);
void td_strings_encode(const td_string *strings, size_t count, uint8_t *out_bytes);

/* Points each of `count` strings into `bytes`. Each takes at least a byte, so check that
 * `count <= size` before allocating them. */
TD_CHECKED td_status td_strings_decode(const uint8_t *bytes, size_t size, size_t count,
                                       td_string *out_strings);
