/* Shuffling through a buffer, in the order that TensorFlow gives for the same seeds. */
#include "kernels/data/stages.h"

#include "kernels/formulas/philox.h"
#include "proto/base/entropy.h"

enum { BUFFER_SIZE = 1, SEED, SEED2, SEED_GENERATOR };

static uint32_t word_at(td_philox_stream stream, uint64_t index) {
    td_philox_block block = td_philox(stream, index / TD_PHILOX_WORDS);
    return (uint32_t[]){block.a, block.b, block.c, block.d}[index % TD_PHILOX_WORDS];
}

static td_status configure(td_dataset *dataset, const td_attr *attrs) {
    int64_t *seeds = dataset->seeds;
    TD_TRY(td_dataset_read(dataset, BUFFER_SIZE, "buffer_size", INT64_MIN, &dataset->count));
    if (dataset->count == TD_UNKNOWN_CARDINALITY) { /* shuffle(dataset.cardinality()) */
        dataset->count = INT64_MAX;
    }
    if (dataset->count < 1) {
        return td_invalid("buffer_size must be positive");
    }
    TD_TRY(td_dataset_read(dataset, SEED, "seed", INT64_MIN, &seeds[0]));
    TD_TRY(td_dataset_read(dataset, SEED2, "seed2", INT64_MIN, &seeds[1]));
    if (!seeds[0] && !seeds[1]) {
        TD_TRY(td_entropy_fill(seeds, sizeof dataset->seeds));
    }
    dataset->option = attrs[0].flag;
    dataset->shares_passes = dataset->argument_count > SEED_GENERATOR;
    return td_dataset_keep_cardinality(dataset, attrs);
}

/* To reshuffle, each pass takes its two seeds from the stream of the dataset's. */
static td_status open_pass(td_cursor *cursor) {
    td_dataset *dataset = cursor->dataset;
    td_philox_stream stream = {dataset->seeds[0], dataset->seeds[1]};
    if (dataset->option) {
        bool is_shared = dataset->shares_passes || !cursor->site.passes;
        uint64_t pass = atomic_fetch_add(is_shared ? &dataset->passes : cursor->site.passes, 1);
        stream = (td_philox_stream){word_at(stream, 2 * pass), word_at(stream, 2 * pass + 1)};
    }
    *(td_philox_stream *)cursor->state = stream;
    return td_cursor_open_inputs(cursor);
}

static td_status next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    TD_TRY(td_cursor_gather(cursor, effort, cursor->dataset->count));
    if (cursor->rows.count > 0) {
        uint32_t word = word_at(*(td_philox_stream *)cursor->state, cursor->position++);
        td_ring_swap(&cursor->rows, 0, word % cursor->rows.count);
        *out_element = td_ring_take_first(&cursor->rows);
    }
    return TD_OK;
}

const td_stage td_shuffle_stage = {1, configure, next, sizeof(td_philox_stream), open_pass};
