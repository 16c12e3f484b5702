/* Checkpoints, as RestoreV2 and MergeV2Checkpoints read them. An input is an index and then, as a
 * second part, the bytes that each of its shards has. */
#include "kernels/checkpoint/index.h"
#include "kernels/checkpoint/sorted_table.h"
#include "kernels/files/crc32c.h"
#include "tests/fuzz/allocations.h"
#include "tests/fuzz/local_ops.h"
#include "tests/fuzz/message_mutator.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MOST_SHARDS = 2,
    MOST_TENSORS = 4,
    /* What an input may make an op allocate at once. */
    MOST_PER_BYTE = 256,
    MOST_OVERHEAD = 1 << 17,
};

/* Takes the place of the real one, so that damage gets past the checksums. */
uint32_t td_crc32c(uint32_t crc, const void *data, size_t size) {
    (void)data, (void)size;
    return crc;
}

void fuzz_setup(void) {
    local_setup();
    fuzz_require_ok(td_files_set_root(fuzz_folder()));
}

/* ---- The ops ---- */

static td_value *vector_of(td_string text) {
    return local_tensor(TD_STRING, SHAPE(1), &text);
}

static td_string text_of(const char *text) {
    return (td_string){text, strlen(text)};
}

/* NULL if it fails, as it may only for a cause that lies in the files. */
static td_value *restore(const char *prefix, td_string name, const char *slice, td_dtype dtype) {
    local_values outputs;
    td_status status = local_run(
        NULL, "RestoreV2", INPUTS(local_text(prefix), vector_of(name), vector_of(text_of(slice))),
        TD_ATTRS({"dtypes", local_dtypes(&(td_component){dtype}, 1)}), &outputs);
    fuzz_require(status == TD_OK || status == TD_DATA_LOSS || status == TD_INVALID_ARGUMENT ||
                 status == TD_NOT_FOUND);
    return status == TD_OK ? outputs.items[0] : NULL;
}

static void save(const char *prefix, td_string name, td_value *value) {
    fuzz_require_ok(local_run(
        NULL, "SaveV2", INPUTS(local_text(prefix), vector_of(name), vector_of(text_of("")), value),
        TD_NO_ATTRS, NULL));
}

static td_status merge(const td_string *parts, int64_t count, const char *prefix) {
    return local_run(NULL, "MergeV2Checkpoints",
                     INPUTS(local_tensor(TD_STRING, SHAPE(count), parts), local_text(prefix)),
                     TD_ATTRS({"delete_old_dirs", TD_BOOL_ATTR(false)}), NULL);
}

/* ---- Seeds ---- */

typedef struct piece {
    const char *name, *slice;
    td_value *value;
} piece;

static void save_pieces(const char *prefix, const piece *pieces, int count) {
    td_string names[MOST_TENSORS], slices[MOST_TENSORS];
    td_value *inputs[3 + MOST_TENSORS] = {local_text(prefix)};
    for (int i = 0; i < count; i++) {
        names[i] = text_of(pieces[i].name);
        slices[i] = text_of(pieces[i].slice);
        inputs[3 + i] = pieces[i].value;
    }
    inputs[1] = local_tensor(TD_STRING, SHAPE(count), names);
    inputs[2] = local_tensor(TD_STRING, SHAPE(count), slices);
    fuzz_require_ok(
        local_run(NULL, "SaveV2", (local_values){inputs, 3 + count}, TD_NO_ATTRS, NULL));
}

/* Makes an input, and returns its size, or 0 if it does not fit. `shard` may lie in `out_bytes`. */
static size_t join_parts(td_string index, td_string shard, uint8_t *out_bytes, size_t capacity) {
    td_string mark = text_of(PART_MARK);
    size_t size = index.size + mark.size + shard.size;
    if (size > capacity) {
        return 0;
    }
    memmove(out_bytes + size - shard.size, shard.data, shard.size);
    memcpy(mempcpy(out_bytes, index.data, index.size), mark.data, mark.size);
    return size;
}

static void add_seed(const char *index_name, const char *shard_name) {
    size_t index_size, shard_size;
    uint8_t *index = fuzz_read_file(path_in_folder(index_name).text, &index_size);
    uint8_t *shard = fuzz_read_file(path_in_folder(shard_name).text, &shard_size);
    uint8_t seed[1024];
    fuzz_add_seed(seed, join_parts((td_string){(char *)index, index_size},
                                   (td_string){(char *)shard, shard_size}, seed, sizeof seed));
    free(index);
    free(shard);
}

void fuzz_seeds(void) {
    td_value *square = local_sample(TD_FLOAT32, SHAPE(2, 2), 1);
    td_value *words = local_sample(TD_STRING, SHAPE(3), 0);
    const piece checkpoints[][MOST_TENSORS] = {
        {{"w", "", square},
         {"step", "", local_sample(TD_INT64, SCALAR, 7)},
         {"none", "", local_sample(TD_BOOL, SHAPE(2, 0), 0)},
         {"words", "", words}},
        {{"w", "4 4 0,2:0,2", square},
         {"w", "4 4 0,2:2,2", square},
         {"w", "4 4 2,2:0,2", square},
         {"w", "4 4 2,2:2,2", square}},
        {{"w\xff", "4 2 0,2:-", square},
         {"w\xff", "4 2 2,2:-", square},
         {"words", "6 0,3", words},
         {"words", "6 3,3", words}},
    };
    for (size_t i = 0; i < sizeof checkpoints / sizeof *checkpoints; i++) {
        save_pieces("seed", checkpoints[i], MOST_TENSORS);
        add_seed("seed.index", "seed.data-00000-of-00001");
    }
    save_pieces("first", &checkpoints[2][0], 1);
    save_pieces("second", &checkpoints[2][1], 1);
    fuzz_require_ok(merge((td_string[]){text_of("first"), text_of("second")}, 2, "seed"));
    add_seed("seed.index", "seed.data-00000-of-00002");
    local_forget_values();
}

/* ---- Mutating ---- */

/* Changes one row's key or value, and lays out the table again. Returns its size, or 0. */
static size_t mutate_row(td_kernel *kernel, td_string input, unsigned seed, uint8_t *out_bytes,
                         size_t capacity) {
    enum { MOST_GROWTH = 32 };
    td_table_row *rows;
    size_t count;
    td_string table = take_part(&input);
    if (td_sorted_table_decode(kernel, table, &rows, &count) != TD_OK || count == 0) {
        return 0;
    }
    td_table_row *row = &rows[rand_r(&seed) % count];
    td_string *field = rand_r(&seed) % 4 ? &row->value : &row->key;
    uint8_t *changed;
    fuzz_require_ok(td_kernel_temporary(kernel, (int64_t)field->size + MOST_GROWTH, 1, &changed));
    memcpy(changed, field->data, field->size);
    const ProtobufCMessageDescriptor *type =
        row == rows ? &td__bundle_header_proto__descriptor : &td__bundle_entry_proto__descriptor;
    size_t room = field->size + MOST_GROWTH;
    *field = (td_string){(char *)changed,
                         field == &row->key
                             ? LLVMFuzzerMutate(changed, field->size, room)
                             : message_mutate(type, NULL, changed, field->size, room, seed)};
    fuzz_require_ok(td_sorted_table_encode(kernel, rows, count, &table));
    return join_parts(table, input, out_bytes, capacity);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    td_kernel kernel = {.device = local_device()};
    td_string input = {(char *)bytes, size};
    size_t new_size = seed % 2 ? mutate_row(&kernel, input, seed, bytes, capacity) : 0;
    td_kernel_free_temporaries(&kernel);
    return new_size ? new_size : LLVMFuzzerMutate(bytes, size, capacity);
}

/* ---- Checking ---- */

/* The last rows, asked for as a slice, are the end of the whole. `whole` may be NULL. */
static void check_slice(td_string name, td_dtype dtype, td_shape shape, const td_value *whole) {
    char slice[TD_MAX_RANK * 64], *end = slice;
    int64_t skipped = shape.dims[0] / 2;
    for (int axis = 0; axis < shape.rank; axis++) {
        end += sprintf(end, "%" PRId64 " ", shape.dims[axis]);
    }
    shape.dims[0] -= skipped;
    end += sprintf(end, "%" PRId64 ",%" PRId64, skipped, shape.dims[0]);
    for (int axis = 1; axis < shape.rank; axis++) {
        end = stpcpy(end, ":-");
    }
    const td_value *rows = restore("input", name, slice, dtype);
    if (whole) {
        size_t offset = (size_t)(skipped * td_shape_span(&shape, 1, shape.rank));
        const char *expected = (char *)td_value_data(whole) + offset * td_dtype_size(dtype);
        fuzz_require(rows && local_hash(rows) == local_hash(local_tensor(dtype, shape, expected)));
    }
}

static void require_restores(const char *prefix, td_string name, const td_value *expected) {
    const td_value *found = restore(prefix, name, "", expected->dtype);
    fuzz_require(found && local_hash(found) == local_hash(expected));
}

/* NULL if it cannot be restored. */
static td_value *check_tensor(const td_index_entry *entry) {
    td_dtype dtype = (td_dtype)entry->record->dtype;
    dtype = td_dtype_in(dtype, TD_STORED) ? dtype : TD_FLOAT32;
    td_value *whole = restore("input", entry->key, "", dtype);
    td_shape shape;
    if (td_record_shape(entry->record, &shape) == TD_OK && shape.rank > 0) {
        check_slice(entry->key, dtype, shape, whole);
    }
    return whole;
}

/* From the end, since the entries of slices sort first. */
static void check_index(const td_index *index) {
    const td_index_entry *last = NULL;
    td_value *value = NULL;
    for (size_t done = 0; done < index->count && done < MOST_TENSORS; done++) {
        const td_index_entry *entry = &index->entries[index->count - 1 - done];
        td_value *whole = check_tensor(entry);
        last = whole ? entry : last;
        value = whole ? whole : value;
    }
    bool is_merged = index->shard_count <= MOST_SHARDS + 1 &&
                     merge(&(td_string){"input", strlen("input")}, 1, "merged") == TD_OK;
    if (last) {
        save("copy", last->key, value);
        require_restores("copy", last->key, value);
        require_restores(is_merged ? "merged" : "input", last->key, value);
    }
}

static void write_shards(int count, td_string bytes) {
    for (int i = 0; i < count && i < MOST_SHARDS; i++) {
        td_path name;
        fuzz_require_ok(td_shard_path(text_of("input"), i, count, &name));
        fuzz_write_file(path_in_folder(name.text).text, bytes.data, bytes.size);
    }
}

void fuzz_one(const uint8_t *bytes, size_t size) {
    td_string rest = {(const char *)bytes, size}, table = take_part(&rest);
    fuzz_write_file(path_in_folder("input.index").text, table.data, table.size);
    take_largest_allocation();
    td_kernel kernel = {.device = local_device()};
    td_index index;
    td_status status = td_index_read(&kernel, text_of("input"), &index);
    fuzz_require(status == TD_OK || status == TD_DATA_LOSS || status == TD_UNIMPLEMENTED);
    if (status == TD_OK) {
        write_shards(index.shard_count, rest);
        check_index(&index);
    }
    td_kernel_free_temporaries(&kernel);
    local_forget_values();
    fuzz_require(take_largest_allocation() <= MOST_OVERHEAD + size * MOST_PER_BYTE);
}
