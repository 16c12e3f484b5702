/* The ops that make datasets. kernels/data has their stages. */
#include "kernels/data/stages.h"
#include "kernels/kernel.h"
#include "kernels/ops/families.h"

static td_values inputs_of(const td_kernel *kernel, int count) {
    return (td_values){kernel->inputs, count};
}

static td_status dataset_shape(td_kernel *kernel) {
    return td_dataset_create(kernel->op->data, kernel->device,
                             inputs_of(kernel, kernel->input_count), kernel->attrs,
                             &kernel->outputs[0]);
}

/* Two stages in one op. The first argument of the second is left for the first's dataset. */
static td_status chain(td_kernel *kernel, const td_stage *first, td_values first_arguments,
                       const td_stage *second, td_value *arguments, int count) {
    TD_TRY(td_dataset_create(first, kernel->device, first_arguments, kernel->attrs, &arguments[0]));
    td_status status = td_dataset_create(second, kernel->device, (td_values){arguments, count},
                                         kernel->attrs, &kernel->outputs[0]);
    td_value_deinit(&arguments[0]);
    return status;
}

static td_status shuffle_and_repeat_shape(td_kernel *kernel) {
    int count = kernel->input_count - 1;
    return chain(kernel, &td_shuffle_stage, inputs_of(kernel, count), &td_repeat_stage,
                 (td_value[]){{0}, kernel->inputs[count]}, 2);
}

/* Its last inputs are batch_size, num_parallel_calls and drop_remainder. */
static td_status map_and_batch_shape(td_kernel *kernel) {
    int count = kernel->input_count - 2;
    const td_value *last = &kernel->inputs[count - 1];
    td_value *mapped = td_scratch_array(&kernel->scratch, count, sizeof *mapped);
    if (!mapped) {
        return td_out_of_memory();
    }
    for (int i = 0; i < count; i++) {
        mapped[i] = i < count - 1 ? kernel->inputs[i] : last[1];
    }
    return chain(kernel, &td_parallel_map_stage, (td_values){mapped, count}, &td_batch_stage,
                 (td_value[]){{0}, last[0], last[2]}, 3);
}

/* A dataset keeps its own seeds and cache, so nothing ever looks inside this. */
static td_status stand_in_shape(td_kernel *kernel) {
    return td_dataset_create(&td_tensors_stage, kernel->device, (td_values){0}, NULL,
                             &kernel->outputs[0]);
}

static td_status cardinality_run(td_kernel *kernel) {
    td_dataset *dataset;
    TD_TRY(td_dataset_from(&kernel->inputs[0], &dataset));
    *(int64_t *)td_value_data(&kernel->outputs[0]) = dataset->cardinality;
    return TD_OK;
}

/* Stateful, since each run must give a dataset with a new cache and the first order. */
#define MAKER(name, summary, inputs, attrs, ...)                                                   \
    { name, summary, inputs, "handle: resource", attrs, TD_OP_STATEFUL, __VA_ARGS__ }
#define SOURCE(name, summary, inputs, attrs, stage)                                                \
    MAKER(name, summary, inputs, attrs, dataset_shape, .data = &td_##stage##_stage)
#define STAGE(name, summary, inputs, attrs, stage) SOURCE(name, summary, INPUT inputs, attrs, stage)
#define HINT(name, inputs)                                                                         \
    MAKER(name, "The same dataset: its hints on optimisation are not needed.", INPUT inputs, NULL, \
          td_shape_identity)

#define INPUT "input_dataset: resource"
#define NUMBER(name) ", " name ": host int64"
#define DROP ", drop_remainder: host bool"
#define CAPTURED ", other_arguments: Targuments"
#define FUNCTION(name) name ": function, Targuments: list of type"
#define MAP_ATTRS FUNCTION("f") ", preserve_cardinality: bool = false"
#define FILES "filenames: string, compression_type: string" NUMBER("buffer_size")
#define CYCLE CAPTURED NUMBER("cycle_length") NUMBER("block_length")
#define BUFFERS NUMBER("buffer_output_elements") NUMBER("prefetch_input_elements")
#define SEEDS NUMBER("buffer_size") NUMBER("seed") NUMBER("seed2")
#define RESHUFFLE "reshuffle_each_iteration: bool = true"
#define GROUP_INPUT(name) ", " name "_func_other_arguments: T" name "_func_other_arguments"
#define GROUP_ATTRS(name) name "_func: function, T" name "_func_other_arguments: list of type"

#define PARALLEL_MAP "A map that works ahead on several threads, and keeps the order."
#define PARALLEL_INTERLEAVE "An interleave that prefetches each open dataset, and keeps the order."
#define SHUFFLE "Draws elements at random from a buffer of the next ones."
#define BATCH "Stacks consecutive elements."
#define CACHE "Keeps the elements of the first whole pass in memory, for later ones."

static const td_op ops[] = {
    SOURCE("TensorDataset", "A dataset of one element.", "components: Toutput_types",
           "Toutput_types: list of type", tensors),
    SOURCE("TensorSliceDataset", "A dataset of the rows of tensors.", "components: Toutput_types",
           "Toutput_types: list of any", slices),
    SOURCE("RangeDataset", "A dataset of evenly spaced numbers.",
           "start: host int64" NUMBER("stop") NUMBER("step"),
           "output_types: list of integer|float32|float64", range),
    SOURCE("TextLineDataset", "A dataset of the lines of files.", FILES, NULL, lines),
    SOURCE("TFRecordDataset", "A dataset of the records of TFRecord files.", FILES, NULL,
           tfrecords),
    SOURCE("FixedLengthRecordDatasetV2", "A dataset of the equally long records of files.",
           "filenames: string" NUMBER("header_bytes") NUMBER("record_bytes") NUMBER("footer_bytes")
               NUMBER("buffer_size") ", compression_type: string",
           NULL, fixed_length),

    STAGE("MapDataset", "Applies a function to each element.", CAPTURED, MAP_ATTRS, map),
    STAGE("ParallelMapDataset", PARALLEL_MAP, CAPTURED ", num_parallel_calls: host int32",
          MAP_ATTRS, parallel_map),
    STAGE("ParallelMapDatasetV2", PARALLEL_MAP, CAPTURED NUMBER("num_parallel_calls"), MAP_ATTRS,
          parallel_map),
    STAGE("ScanDataset", "A map that carries a state from each element to the next.",
          ", initial_state: Tstate" CAPTURED, MAP_ATTRS ", Tstate: list of type", scan),
    STAGE("FilterDataset", "The elements that pass a predicate.", CAPTURED, FUNCTION("predicate"),
          filter),
    STAGE("TakeWhileDataset", "The elements before the first that fails a predicate.", CAPTURED,
          FUNCTION("predicate"), take_while),
    STAGE("FlatMapDataset", "Makes a dataset of each element, and gives theirs in turn.", CAPTURED,
          FUNCTION("f"), flat_map),
    STAGE("InterleaveDataset", "Makes a dataset of each element, and cycles among several.", CYCLE,
          FUNCTION("f"), interleave),
    STAGE("ParallelInterleaveDatasetV4", PARALLEL_INTERLEAVE,
          CYCLE BUFFERS NUMBER("num_parallel_calls"), FUNCTION("f"), parallel_interleave),
    STAGE("LegacyParallelInterleaveDatasetV2", PARALLEL_INTERLEAVE, CYCLE BUFFERS, FUNCTION("f"),
          parallel_interleave),

    SOURCE("ZipDataset", "Joins the elements of several datasets, until the first of them ends.",
           "input_datasets: N * resource", "N: int", zip),
    STAGE("ConcatenateDataset", "One dataset and then another.", ", another_dataset: resource",
          NULL, concatenate),
    STAGE("RepeatDataset", "Goes through a dataset `count` times, or for ever if that is negative.",
          NUMBER("count"), NULL, repeat),
    STAGE("TakeDataset", "The first `count` elements, or all if that is negative.", NUMBER("count"),
          NULL, take),
    STAGE("SkipDataset", "All but the first `count` elements, or none if that is negative.",
          NUMBER("count"), NULL, skip),
    STAGE("ShardDataset", "One of every `num_shards` elements.",
          NUMBER("num_shards") NUMBER("index"), "require_non_empty: bool = false", shard),
    STAGE("IgnoreErrorsDataset", "Leaves out the elements that fail.", "", NULL, ignore_errors),
    STAGE("ShuffleDataset", SHUFFLE, SEEDS, RESHUFFLE, shuffle),
    STAGE("ShuffleDatasetV3", SHUFFLE, SEEDS ", seed_generator: resource", RESHUFFLE, shuffle),
    MAKER("ShuffleAndRepeatDataset", "A shuffle and then a repeat.", INPUT SEEDS NUMBER("count"),
          RESHUFFLE, shuffle_and_repeat_shape),

    STAGE("BatchDatasetV2", BATCH, NUMBER("batch_size") DROP, NULL, batch),
    STAGE("ParallelBatchDataset", BATCH, NUMBER("batch_size") NUMBER("num_parallel_calls") DROP,
          NULL, batch),
    STAGE("PaddedBatchDatasetV2", "Pads consecutive elements to one shape, and stacks them.",
          NUMBER("batch_size") ", padded_shapes: N * int64, padding_values: Toutput_types" DROP,
          "N: int, Toutput_types: list of any", padded_batch),
    MAKER("MapAndBatchDataset", "A parallel map and then a batch.",
          INPUT CAPTURED NUMBER("batch_size") NUMBER("num_parallel_calls") DROP, MAP_ATTRS,
          map_and_batch_shape),
    STAGE("UnbatchDataset", "The rows of each element.", "", NULL, unbatch),
    STAGE("WindowDataset", "Sliding windows, with a dataset for each component.",
          NUMBER("size") NUMBER("shift") NUMBER("stride") DROP, NULL, window),
    STAGE("GroupByWindowDataset", "Gathers elements by key, and makes a dataset of each window.",
          GROUP_INPUT("key") GROUP_INPUT("reduce") GROUP_INPUT("window_size"),
          GROUP_ATTRS("key") ", " GROUP_ATTRS("reduce") ", " GROUP_ATTRS("window_size"),
          group_by_window),

    STAGE("CacheDataset", CACHE, ", filename: string", NULL, cache),
    STAGE("CacheDatasetV2", CACHE, ", filename: string, cache: resource", NULL, cache),
    STAGE("PrefetchDataset", "Makes the next elements in the background.", NUMBER("buffer_size"),
          NULL, prefetch),
    MAKER("DummySeedGenerator", "Stands in for a shuffle's seed generator.", NULL, NULL,
          stand_in_shape),
    MAKER("DummyMemoryCache", "Stands in for a cache's storage.", NULL, NULL, stand_in_shape),

    HINT("OptionsDataset", ""),
    HINT("ModelDataset", ""),
    HINT("FinalizeDataset", ""),
    HINT("RewriteDataset", ", rewrite_name: string"),
    HINT("OptimizeDataset", ", optimizations: string"),
    HINT("OptimizeDatasetV2", ", optimizations_enabled: string, optimizations_disabled: string, "
                              "optimizations_default: string"),

    {"DatasetCardinality", "The number of elements: -1 if it is infinite, or -2 if unknown.", INPUT,
     "cardinality: host int64", .run = {cardinality_run}},
};

TD_OP_FAMILY(dataset, "Datasets", ops);
