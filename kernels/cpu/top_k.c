/* Elements of every dtype become keys, which are the less the better the element. A row is read
 * once, and only what beats the worst of the best so far is kept. No order of elements is slow. */
#include "kernels/cpu/top_k.h"

#include "kernels/cpu/map.h"

#include <math.h>
#include <string.h>

enum {
    BLOCK = 1024,
    FEW = 48,     /* up to here, inserting each candidate in its place beats sorting many at once */
    SLACK = 1024, /* further candidates between sorts, to pay for a sort's counters */
    GRAIN = 1 << 15,
    DIGITS = 256,
};

typedef struct candidate {
    uint64_t key;
    int64_t index;
} candidate;

typedef struct ranking_job {
    const td_cancel *cancel;
    td_array input; /* computed in 64 bits */
    const td_value *values, *indices;
    int64_t rows, length, wanted;
    int64_t capacity; /* of a shortlist */
    int64_t share;    /* rows for each shortlist */
    candidate *space;
} ranking_job;

typedef struct shortlist {
    candidate *items, *spare;
    int64_t count;
    uint64_t bar; /* a candidate with a greater key, or an equal one, is of no use */
    bool has_bar;
} shortlist;

/* Negating, unlike inverting, keeps the low bits of a widened float clear for the sort to skip. */
static uint64_t key_of_float(uint64_t bits) {
    uint64_t middle = (uint64_t)1 << 63, magnitude = bits & (middle - 1);
    double number;
    memcpy(&number, &bits, sizeof number);
    return isnan(number) ? 0 : bits & middle ? middle + magnitude : middle - magnitude;
}

static void read_keys(const td_array *input, int64_t offset, int64_t count, uint64_t *keys) {
    td_convert(keys, input->computed,
               (const char *)input->data + offset * td_dtype_size(input->stored), input->stored,
               count);
    if (input->computed == TD_FLOAT64) {
        for (int64_t i = 0; i < count; i++) {
            keys[i] = key_of_float(keys[i]);
        }
        return;
    }
    uint64_t flipped = input->computed == TD_INT64 ? INT64_MAX : UINT64_MAX;
    for (int64_t i = 0; i < count; i++) {
        keys[i] ^= flipped;
    }
}

static void sort_by_digit(shortlist *list, int shift) {
    int64_t starts[DIGITS + 1] = {0};
    for (int64_t i = 0; i < list->count; i++) {
        starts[(list->items[i].key >> shift) % DIGITS + 1]++;
    }
    for (int digit = 1; digit < DIGITS; digit++) {
        starts[digit] += starts[digit - 1];
    }
    candidate *sorted = list->spare;
    for (int64_t i = 0; i < list->count; i++) {
        sorted[starts[(list->items[i].key >> shift) % DIGITS]++] = list->items[i];
    }
    list->spare = list->items;
    list->items = sorted;
}

static void raise_bar(shortlist *list, int64_t wanted) {
    list->count = wanted;
    list->bar = list->items[wanted - 1].key;
    list->has_bar = true;
}

/* The sort is stable, so equal elements stay in the order of their indices. */
static td_status sort_and_trim(const ranking_job *job, shortlist *list) {
    uint64_t varying = 0;
    for (int64_t i = 1; i < list->count; i++) {
        varying |= list->items[i].key ^ list->items[0].key;
    }
    for (int shift = 0; shift < 64; shift += 8) {
        if ((varying >> shift) % DIGITS) {
            TD_TRY(list->count > GRAIN ? td_cancel_check(job->cancel) : TD_OK);
            sort_by_digit(list, shift);
        }
    }
    raise_bar(list, job->wanted);
    return TD_OK;
}

static td_status admit(const ranking_job *job, shortlist *list, candidate entrant) {
    int64_t place = list->count++;
    if (job->wanted > FEW) {
        list->items[place] = entrant;
        return list->count == job->capacity ? sort_and_trim(job, list) : TD_OK;
    }
    for (; place > 0 && list->items[place - 1].key > entrant.key; place--) {
        list->items[place] = list->items[place - 1];
    }
    list->items[place] = entrant;
    if (list->count >= job->wanted) {
        raise_bar(list, job->wanted);
    }
    return TD_OK;
}

static void write_row(const ranking_job *job, int64_t row, const candidate *best) {
    size_t size = td_dtype_size(job->input.stored), index_size = td_dtype_size(job->indices->dtype);
    const char *elements = (const char *)job->input.data + row * job->length * size;
    char *values = (char *)td_value_data(job->values) + row * job->wanted * size;
    char *indices = (char *)td_value_data(job->indices) + row * job->wanted * index_size;
    for (int64_t done = 0; done < job->wanted; done += BLOCK) {
        int64_t wide[BLOCK], count = job->wanted - done < BLOCK ? job->wanted - done : BLOCK;
        for (int64_t i = 0; i < count; i++) {
            wide[i] = best[done + i].index;
            memcpy(values + (done + i) * size, elements + wide[i] * size, size);
        }
        td_convert(indices + done * index_size, job->indices->dtype, wide, TD_INT64, count);
    }
}

/* `unchecked` counts the elements read since the last look at whether to stop. */
static td_status rank_row(const ranking_job *job, int64_t row, shortlist list, int64_t *unchecked) {
    for (int64_t done = 0; done < job->length; done += BLOCK) {
        _Alignas(64) uint64_t keys[BLOCK];
        int64_t count = job->length - done < BLOCK ? job->length - done : BLOCK;
        read_keys(&job->input, row * job->length + done, count, keys);
        for (int64_t i = 0; i < count; i++) {
            if (keys[i] < list.bar || !list.has_bar) {
                TD_TRY(admit(job, &list, (candidate){keys[i], done + i}));
            }
        }
        *unchecked += count;
        if (*unchecked > GRAIN) {
            *unchecked = 0;
            TD_TRY(td_cancel_check(job->cancel));
        }
    }
    if (list.count > job->wanted) {
        TD_TRY(sort_and_trim(job, &list));
    }
    write_row(job, row, list.items);
    return TD_OK;
}

static void rank_shares(void *context, int64_t begin, int64_t end) {
    const ranking_job *job = context;
    candidate *space = job->space + begin * 2 * job->capacity;
    int64_t unchecked = 0;
    for (int64_t row = begin * job->share; row < end * job->share && row < job->rows; row++) {
        if (rank_row(job, row, (shortlist){space, space + job->capacity}, &unchecked) != TD_OK) {
            return;
        }
    }
}

td_status td_top_k(td_kernel *kernel, const td_value *input, const td_value *values,
                   const td_value *indices) {
    if (td_value_count(values) == 0) {
        return TD_OK;
    }
    int last = input->shape.rank - 1;
    ranking_job job = {
        .cancel = kernel->cancel,
        .input = td_array_stored(input),
        .values = values,
        .indices = indices,
        .rows = td_shape_span(&input->shape, 0, last),
        .length = input->shape.dims[last],
        .wanted = values->shape.dims[last],
    };
    job.input.computed = td_dtype_in(input->dtype, TD_FLOATS)   ? TD_FLOAT64
                         : td_dtype_in(input->dtype, TD_SIGNED) ? TD_INT64
                                                                : TD_UINT64;
    int64_t ample = 2 * job.wanted + SLACK;
    job.capacity = job.wanted <= FEW ? FEW + 1 : ample < job.length ? ample : job.length;
    int64_t threads = td_value_count(input) > GRAIN ? td_pool_threads(kernel->device->pool) : 1;
    job.share = (job.rows + threads - 1) / threads;
    int64_t shares = (job.rows + job.share - 1) / job.share;
    TD_TRY(td_kernel_temporary(kernel, shares * 2 * job.capacity, sizeof *job.space, &job.space));
    TD_TRY(td_kernel_for(kernel, shares, 1, rank_shares, &job));
    return td_cancel_check(kernel->cancel);
}
