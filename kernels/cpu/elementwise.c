/* The primitives of primitives/map.h that are not maps: searches, and sums of many tensors. */
#include "kernels/cpu/map.h"

#include <string.h>

enum { BLOCK = 1024 };

static int64_t block_length(int64_t begin, int64_t end) {
    return end - begin < BLOCK ? end - begin : BLOCK;
}

typedef struct element_search {
    td_array elements;
    td_block_loop *test;
    bool answer;
    atomic_bool found;
} element_search;

static void search_range(void *context, int64_t begin, int64_t end) {
    element_search *search = context;
    for (; begin < end && !search->found; begin += BLOCK) {
        _Alignas(64) char space[BLOCK * sizeof(double)], answers[BLOCK];
        int64_t length = block_length(begin, end);
        const void *elements = td_array_read(&search->elements, begin, length, space);
        search->test((void *[]){answers}, &elements, length);
        if (memchr(answers, search->answer, length)) {
            search->found = true;
        }
    }
}

td_status td_cpu_find(td_kernel *kernel, const td_value *value, td_formula test, bool answer,
                      bool *out_found) {
    element_search search = {td_array_computed(value), td_loops_for(value->dtype)->formulas[test],
                             answer};
    TD_TRY(td_kernel_for(kernel, td_value_count(value), TD_MAP_GRAIN, search_range, &search));
    *out_found = search.found;
    return TD_OK;
}

typedef struct summation {
    const td_value *terms, *result;
    int count;
} summation;

/* A block of the output is written only when all is read, since it may be any of the terms. */
static void sum_range(void *context, int64_t begin, int64_t end) {
    const summation *job = context;
    td_array output = td_array_computed(job->result);
    td_block_loop *add = td_loops_for(output.stored)->formulas[TD_FORMULA_add];
    td_array first = td_array_computed(&job->terms[0]);
    for (; begin < end; begin += BLOCK) {
        _Alignas(64) double total[BLOCK], space[BLOCK];
        int64_t length = block_length(begin, end);
        void *target = (char *)output.data + begin * td_dtype_size(output.stored);
        const void *sum = td_array_read(&first, begin, length, total);
        for (int i = 1; i < job->count; i++) {
            td_array term = td_array_computed(&job->terms[i]);
            bool is_final = i == job->count - 1 && output.stored == output.computed;
            void *result = is_final ? target : total;
            add(&result, (const void *[]){sum, td_array_read(&term, begin, length, space)}, length);
            sum = result;
        }
        if (sum != target) {
            td_convert(target, output.stored, sum, output.computed, length);
        }
    }
}

td_status td_cpu_sum(td_kernel *kernel, const td_value *terms, int count, const td_value *result) {
    summation job = {terms, result, count};
    return td_kernel_share(kernel, td_value_count(result), td_chain_grain(count - 1), sum_range,
                           &job);
}
