/* The header of a .npy file: a magic, a version, a length, and a Python dict of three keys. */
#pragma once

#include "client/cli/files/reader.h"

typedef struct npy_header {
    array_layout layout;
    size_t item_size; /* in the file, where a string is padded with zeros to this */
    bool is_big_endian;
    bool is_unicode; /* its strings are UTF-32 */
    bool is_fortran_order;
} npy_header;

td_status npy_header_read(source *from, npy_header *out_header);
