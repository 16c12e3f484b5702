/* NumPy's .npy and .npz files, as `tensorctl put` reads them. */
#include "tests/fuzz/tensor_files.h"

#include <string.h>

void fuzz_setup(void) {}

/* What NumPy writes and tensorctl does not. The elements are zeros and small letters. */
static void add_foreign_seed(uint8_t version, const char *header, size_t data_size) {
    char bytes[512] = NPY_MAGIC;
    size_t length_at = strlen(NPY_MAGIC) + 2, length_size = version == 1 ? 2 : 4;
    bytes[strlen(NPY_MAGIC)] = (char)version;
    bytes[length_at] = (char)strlen(header);
    char *data = stpcpy(bytes + length_at + length_size, header);
    for (size_t i = 0; i < data_size; i += sizeof(uint32_t)) {
        data[i] = (char)('a' + i % 26);
    }
    fuzz_add_seed(bytes, (size_t)(data - bytes) + data_size);
}

void fuzz_seeds(void) {
    const keyed_tensor members[] = {
        SAMPLE("weights", TD_FLOAT32, 2, 3, -1), SAMPLE("layer/step", TD_INT64, -1),
        SAMPLE("wörter", TD_STRING, 2, 2, -1),   SAMPLE("none", TD_FLOAT16, 4, 0, -1),
        SAMPLE("mask", TD_BOOL, 5, -1),          SAMPLE("waves", TD_COMPLEX128, 1, 2, 1, -1),
    };
    for (size_t i = 0; i < sizeof members / sizeof *members; i++) {
        add_written_seed(FORMAT_NPY, "seed", (write_job){.members = &members[i], .count = 1});
    }
    for (size_t count = 0; count <= 3; count++) {
        add_written_seed(FORMAT_NPZ, "seed",
                         (write_job){.members = members, .count = count, .compresses = count % 2});
    }
    add_foreign_seed(1, "{'descr': '>f8', 'fortran_order': True, 'shape': (2, 3, 2), }\n", 96);
    add_foreign_seed(1, "{u'descr': '>i2', u'fortran_order': True, u'shape': (3L, 2L)}\n", 12);
    add_foreign_seed(2, "{'shape': (3, 2), 'descr': '<U2', 'fortran_order': True}\n", 48);
    add_foreign_seed(3, "{\"descr\": \">c8\", 'fortran_order': False, 'shape': (2,), }\n", 16);
    add_foreign_seed(1, "{'descr': '|S0', 'fortran_order': False, 'shape': (3,), }\n", 0);
}

void fuzz_one(const uint8_t *bytes, size_t size) {
    check_tensor_file(bytes, size);
}
