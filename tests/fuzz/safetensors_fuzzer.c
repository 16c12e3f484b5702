/* Safetensors files and indexes of shards, as `tensorctl put` reads them. */
#include "tests/fuzz/tensor_files.h"

#include <stdlib.h>
#include <string.h>

enum { MEMBER_COUNT = 6 };

static keyed_tensor members[MEMBER_COUNT];

static write_job sharded_job(void) {
    return (write_job){.members = members, .count = MEMBER_COUNT, .shard_size = 24};
}

/* An index that is replayed needs its shards too. */
void fuzz_setup(void) {
    members[0] = SAMPLE("weights", TD_FLOAT32, 2, 3, -1);
    members[1] = SAMPLE(METADATA_KEY, TD_STRING, 2, 2, -1);
    members[2] = SAMPLE("layer.step", TD_INT64, -1);
    members[3] = SAMPLE("größe", TD_BFLOAT16, 3, 1, 2, -1);
    members[4] = SAMPLE("none", TD_FLOAT8_E5M2, 4, 0, -1);
    members[5] = SAMPLE("mask", TD_BOOL, 5, -1);
    free(write_tensor_file(FORMAT_INDEX, "model", sharded_job()));
}

void fuzz_seeds(void) {
    for (size_t count = 0; count <= MEMBER_COUNT; count++) {
        add_written_seed(FORMAT_SAFETENSORS, "seed",
                         (write_job){.members = members, .count = count});
    }
    add_written_seed(FORMAT_INDEX, "model", sharded_job());
}

/* Mostly, a header that grows or shrinks gets its length set to match. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    uint64_t length = UINT64_MAX;
    if (size >= sizeof length) {
        memcpy(&length, bytes, sizeof length);
    }
    if (seed % 4 == 0 || length == 0 || length > size - sizeof length || size < sizeof length) {
        return LLVMFuzzerMutate(bytes, size, capacity);
    }
    uint8_t *header = bytes + sizeof length;
    size_t data_size = size - sizeof length - length;
    uint8_t *parked = memmove(bytes + capacity - data_size, header + length, data_size);
    length = LLVMFuzzerMutate(header, length, (size_t)(parked - header));
    memcpy(bytes, &length, sizeof length);
    memmove(header + length, parked, data_size);
    return sizeof length + length + data_size;
}

void fuzz_one(const uint8_t *bytes, size_t size) {
    check_tensor_file(bytes, size);
}
