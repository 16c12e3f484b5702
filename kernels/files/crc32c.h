/* The Castagnoli checksum, which TensorFlow's file formats use. Any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Extends `crc`, which is 0 for no bytes. */
uint32_t td_crc32c(uint32_t crc, const void *data, size_t size);

/* The form that files store, since bytes that hold their own checksum have a weak one. */
static inline uint32_t td_crc32c_mask(uint32_t crc) {
    return (crc >> 15 | crc << 17) + 0xa282ead8;
}
