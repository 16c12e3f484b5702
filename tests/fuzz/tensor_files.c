#include "tests/fuzz/tensor_files.h"

#include "client/cli/text.h"
#include "proto/base/text.h"
#include "tests/fuzz/allocations.h"

#include <stdlib.h>
#include <string.h>

enum {
    DAEMON_ROOM = 1 << 20, /* for one tensor */
    /* What a file may make tensorctl allocate at once: for each of its bytes, once they are
     * inflated, a few td_string; and buffers. */
    BEST_DEFLATION = 1032,
    MOST_PER_BYTE = 4 * sizeof(td_string),
    MOST_OVERHEAD = 1 << 17,
};

/* ---- Tensors ---- */

struct td_tensor {
    array_layout layout;
    void *elements;
    char *text; /* that its strings point into */
};

td_dtype td_tensor_dtype(const td_tensor *tensor) {
    return tensor->layout.dtype;
}

int td_tensor_rank(const td_tensor *tensor) {
    return tensor->layout.rank;
}

const int64_t *td_tensor_shape(const td_tensor *tensor) {
    return tensor->layout.shape;
}

size_t td_tensor_count(const td_tensor *tensor) {
    return tensor->layout.count;
}

td_status td_tensor_map(td_tensor *tensor, td_view *out_view) {
    const array_layout *layout = &tensor->layout;
    *out_view =
        (td_view){tensor->elements, layout->count, layout->dtype, layout->rank, layout->shape};
    return TD_OK;
}

void td_view_unmap(td_view *view) {
    *view = (td_view){0};
}

static size_t size_of(const array_layout *layout) {
    return layout->count *
           (layout->dtype == TD_STRING ? sizeof(td_string) : td_dtype_size(layout->dtype));
}

static td_tensor *tensor_create(const array_layout *layout, int filler) {
    td_tensor *tensor = allocate(sizeof *tensor);
    *tensor = (td_tensor){*layout, memset(allocate(size_of(layout)), filler, size_of(layout))};
    return tensor;
}

static void tensor_destroy(td_tensor *tensor) {
    if (tensor) {
        free(tensor->elements);
        free(tensor->text);
        free(tensor);
    }
}

static void copy_strings(td_tensor *tensor) {
    td_string *strings = tensor->elements;
    size_t total = 0;
    for (size_t i = 0; i < tensor->layout.count; i++) {
        total += strings[i].size;
    }
    char *next = tensor->text = allocate(total);
    for (size_t i = 0; i < tensor->layout.count; next += strings[i++].size) {
        strings[i].data = memcpy(next, strings[i].data, strings[i].size);
    }
}

static bool are_equal(const td_tensor *a, const td_tensor *b) {
    const array_layout *layout = &a->layout;
    if (layout->dtype != b->layout.dtype || layout->rank != b->layout.rank ||
        memcmp(layout->shape, b->layout.shape, layout->rank * sizeof *layout->shape) != 0) {
        return false;
    }
    if (layout->dtype != TD_STRING) {
        return memcmp(a->elements, b->elements, size_of(layout)) == 0;
    }
    const td_string *left = a->elements, *right = b->elements;
    for (size_t i = 0; i < layout->count; i++) {
        if (left[i].size != right[i].size ||
            memcmp(left[i].data, right[i].data, left[i].size) != 0) {
            return false;
        }
    }
    return true;
}

keyed_tensor sample_member(const char *key, td_dtype dtype, const int64_t *shape) {
    static const char letters[] = "abcdefghijklmnop";
    static td_tensor *samples[64];
    static size_t sample_count;
    array_layout layout = {dtype};
    for (; *shape >= 0; shape++) {
        fuzz_require_ok(layout_add_dimension(&layout, *shape));
    }
    fuzz_require_ok(layout_finish(&layout, 1));
    fuzz_require(sample_count < sizeof samples / sizeof *samples);
    td_tensor *tensor = samples[sample_count++] = tensor_create(&layout, 0);
    for (size_t i = 0; dtype == TD_STRING && i < layout.count; i++) {
        ((td_string *)tensor->elements)[i] = (td_string){letters, i % sizeof letters};
    }
    for (size_t i = 0; dtype != TD_STRING && i < size_of(&layout); i++) {
        ((uint8_t *)tensor->elements)[i] = dtype == TD_BOOL ? i % 2 : i;
    }
    return (keyed_tensor){key, samples[sample_count - 1]};
}

/* ---- Reading ---- */

/* All that one reading gave. */
typedef struct harvest {
    tensor_sink sink; /* first, since the sink's functions cast it back */
    int filler;       /* differs between readings, which then differ if an element is left out */
    td_status status;
    file_format format;
    size_t largest_claim;
    td_tensor *begun;
    keyed_tensor *members;
    size_t count;
} harvest;

static td_status begin_tensor(tensor_sink *sink, const array_layout *layout, void **out_elements) {
    harvest *into = (harvest *)sink;
    fuzz_require(!into->begun);
    size_t size = size_of(layout);
    into->largest_claim = size > into->largest_claim ? size : into->largest_claim;
    if (size > DAEMON_ROOM) {
        return FAIL(TD_RESOURCE_EXHAUSTED, "the daemon is full");
    }
    into->begun = tensor_create(layout, into->filler);
    *out_elements = into->begun->elements;
    return TD_OK;
}

static td_status finish_tensor(tensor_sink *sink, const char *key) {
    harvest *into = (harvest *)sink;
    if (into->begun->layout.dtype == TD_STRING) {
        copy_strings(into->begun);
    }
    into->members = allocated(reallocarray(into->members, into->count + 1, sizeof *into->members));
    into->members[into->count++] = (keyed_tensor){formatted("%s", key ? key : "-"), into->begun};
    into->begun = NULL;
    return TD_OK;
}

/* Takes the file. */
static harvest harvest_of(FILE *file, const char *path) {
    static int filler;
    harvest all = {{begin_tensor, finish_tensor, .keeps_metadata = true}, ++filler};
    fuzz_require(file);
    forget_failure();
    all.status = read_tensors(file, path, &all.sink, &all.format);
    fclose(file);
    const char *message = failure_message();
    fuzz_require(all.status == TD_OK ? !all.begun
                                     : *message && td_text_is_printable(message, strlen(message)));
    return all;
}

static void harvest_deinit(harvest *all) {
    for (size_t i = 0; i < all->count; i++) {
        free((char *)all->members[i].key);
        tensor_destroy(all->members[i].tensor);
    }
    free(all->members);
    tensor_destroy(all->begun);
}

/* In any order, since a safetensors file is written widest first. Ends `copy`. */
static void require_same(const harvest *original, harvest copy) {
    if (copy.status != TD_OK) {
        fuzz_fail(__FILE__, __LINE__, failure_message());
    }
    fuzz_require(copy.count == original->count);
    for (size_t i = 0; i < copy.count; i++) {
        size_t matches = 0;
        for (size_t j = 0; j < copy.count; j++) {
            if (strcmp(original->members[i].key, copy.members[j].key) == 0) {
                fuzz_require(are_equal(original->members[i].tensor, copy.members[j].tensor));
                matches++;
            }
        }
        fuzz_require(matches == 1);
    }
    harvest_deinit(&copy);
}

/* ---- Writing ---- */

char *write_tensor_file(file_format format, const char *name, write_job job) {
    static td_status (*const writers[])(write_job *) = {[FORMAT_NPY] = write_npy,
                                                        [FORMAT_NPZ] = write_npz,
                                                        [FORMAT_SAFETENSORS] = write_safetensors,
                                                        [FORMAT_INDEX] = write_index};
    char *path = formatted("%s/%s", fuzz_folder(), name);
    job.path = path;
    if (outputs_finish(writers[format](&job)) != TD_OK) {
        fuzz_fail(__FILE__, __LINE__, failure_message());
    }
    return path;
}

void add_written_seed(file_format format, const char *name, write_job job) {
    char *path = write_tensor_file(format, name, job);
    size_t size;
    uint8_t *bytes = fuzz_read_file(path, &size);
    fuzz_add_seed(bytes, size);
    free(bytes);
    free(path);
}

static void check_round_trip(const harvest *all, file_format format, bool compresses) {
    write_job job = {.members = all->members, .count = all->count, compresses, .shard_size = 64};
    char *path = write_tensor_file(format, "copy", job);
    require_same(all, harvest_of(fopen(path, "rbe"), path));
    free(path);
}

/* Whether the daemon would take its keys, and unzipping them would stay in the folder. */
static bool has_plain_keys(const harvest *all) {
    for (size_t i = 0; i < all->count; i++) {
        const char *key = all->members[i].key;
        if (!*key || !td_text_is_printable(key, strlen(key)) || has_parent_step(key)) {
            return false;
        }
    }
    return true;
}

static void check_round_trips(const harvest *all, size_t size) {
    if (all->format == FORMAT_NPY || all->format == FORMAT_NPZ) {
        check_round_trip(all, all->format, size % 8 == 0);
        return;
    }
    check_round_trip(all, FORMAT_SAFETENSORS, false);
    if (all->count > 1) { /* metadata alone has no shard to lie in */
        check_round_trip(all, FORMAT_INDEX, false);
    }
}

static void check_as_pipe(const harvest *from_file, const uint8_t *bytes, size_t size) {
    harvest from_pipe = harvest_of(fmemopen((void *)bytes, size, "r"), NULL);
    if (from_file->status == TD_OK) {
        require_same(from_file, from_pipe);
    } else {
        fuzz_require(from_pipe.status != TD_OK);
        harvest_deinit(&from_pipe);
    }
}

void check_tensor_file(const uint8_t *bytes, size_t size) {
    char *path = formatted("%s/input", fuzz_folder());
    fuzz_write_file(path, bytes, size);
    take_largest_allocation();
    harvest all = harvest_of(fopen(path, "rbe"), path);
    size_t inflated = all.format == FORMAT_NPZ ? size * BEST_DEFLATION : size;
    size_t allowed = MOST_OVERHEAD + inflated * MOST_PER_BYTE;
    fuzz_require(all.largest_claim <= allowed && take_largest_allocation() <= allowed);
    if (size > 0 && all.format != FORMAT_NPZ && all.format != FORMAT_INDEX) {
        check_as_pipe(&all, bytes, size);
    }
    if (all.status == TD_OK && has_plain_keys(&all)) {
        check_round_trips(&all, size);
    }
    harvest_deinit(&all);
    free(path);
}
