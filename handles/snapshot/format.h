/* The constants of the stored format, which docs/persistence.md defines. None may change. */
#pragma once

#include <assert.h>
#include <stdint.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
              "numbers and elements are stored as they lie in a little-endian memory");

#define TD_SNAPSHOT_MAGIC "TDSNAPSH"

enum {
    TD_SNAPSHOT_MAGIC_SIZE = sizeof TD_SNAPSHOT_MAGIC - 1,
    TD_SNAPSHOT_VERSION = 1,
    TD_MAX_INLINE_BLOB = 4096, /* a larger one is a file, and a file takes a block anyway */
    /* Of a data file's name, this many bytes are its checksum. The rest tell collisions apart. */
    TD_CHECKED_DIGEST_SIZE = 12,
};

typedef enum td_record_code {
    TD_RECORD_TENSOR = 1,
    TD_RECORD_BUNDLE = 2,
    TD_RECORD_VARIABLE = 3,
    TD_RECORD_TABLE = 4,
    TD_RECORD_QUEUE = 5,
    TD_RECORD_BARRIER = 6,
    TD_RECORD_ACCUMULATOR = 7,
    TD_RECORD_SPARSE_ACCUMULATOR = 8,
} td_record_code;

/* XXH3-128, with the most significant byte first: as xxh128sum prints it. */
typedef XXH128_canonical_t td_digest;

static inline td_digest td_digest_from(XXH128_hash_t hash) {
    td_digest digest;
    XXH128_canonicalFromHash(&digest, hash);
    return digest;
}

static inline td_digest td_digest_of(const void *data, size_t size) {
    return td_digest_from(XXH3_128bits(data, size));
}
