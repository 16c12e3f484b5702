/* Graphs that once lost state, leaked, or asked for too much. */
#include "kernels/files/root.h"
#include "tests/support/sandbox.h"
#include "tests/support/script.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MEMORY_LIMIT = 4 << 20 };

static td_scratch scratch;
static sandbox_graph graph;
static td_value result;

static void setup(void) {
    assert_ok(sandbox_open(MEMORY_LIMIT));
}

static void unload(void) {
    td_value_deinit(&result);
    sandbox_graph_deinit(&graph);
    td_scratch_deinit(&scratch);
    ck_assert_msg(sandbox_sweep(), "the graph left memory in use");
}

static void teardown(void) {
    unload();
    sandbox_close();
}

static td_status load(const char *text) {
    unload();
    const Td__GraphDef *definition = script_parse((td_string){text, strlen(text)}, &scratch);
    ck_assert_msg(definition, "%s", text);
    return sandbox_graph_init(&graph, definition);
}

static td_status run(char *target) {
    return sandbox_run(&graph, &(sandbox_request){.targets = {&target, 1}}, NULL);
}

/* Leaves it in `result`. */
static td_status fetch(char *name, const td_cancel *cancel) {
    td_value_deinit(&result);
    return sandbox_run(&graph, &(sandbox_request){{&name, 1}, .cancel = cancel}, &result);
}

static int64_t fetch_number(char *name) {
    assert_ok(fetch(name, NULL));
    return td_value_index(&result, 0);
}

START_TEST(nodes_of_one_name_in_two_functions_have_their_own_queues) {
#define FILLS_QUEUE                                                                                \
    "q = FIFOQueueV2 component_types=[int32]\n"                                                    \
    "put = QueueEnqueueV2 q int32{1}\nsize = QueueSizeV2 q ^put\n"
    assert_ok(load("def f -> int32\n" FILLS_QUEUE "return size\n"
                   "def g -> int32\n" FILLS_QUEUE "return size\n" FILLS_QUEUE
                   "first = f\nagain = f\nother = g\n"));
    ck_assert_int_eq(fetch_number("size"), 1);
    ck_assert_int_eq(fetch_number("first"), 1);
    ck_assert_int_eq(fetch_number("again"), 2);
    ck_assert_int_eq(fetch_number("other"), 1);
}
END_TEST

START_TEST(a_fill_fails_though_the_assignment_that_it_is_fused_with_is_dead) {
    assert_ok(load("v = VariableV2 dtype=int32 shape=<2>\nfork = Switch int32{1} $bool{1}\n"
                   "dead = Neg fork\nzeros = Fill $int32<1>{-1} int32{0}\n"
                   "clear = Assign v zeros ^dead\n"));
    assert_fails(run("clear"), TD_INVALID_ARGUMENT, "negative");
}
END_TEST

/* A loop over any of these sizes would never end. */
#define VAST "1099511627776"

START_TEST(a_tiny_node_that_asks_for_a_vast_tensor_is_refused) {
    static const char *const scripts[] = {
        "x = Identity float32<" VAST ">",
        "x = Identity string<" VAST ">",
        "x = Fill int64<1>{" VAST "} string{\"a\"}",
        "x = Range int64{0} int64{" VAST "} int64{1}",
        "x = Tile float32<1> int64<1>{" VAST "}",
        "x = BroadcastTo float32{1} int64<1>{" VAST "}",
        "x = Pad float32<1> int64<1,2>{" VAST "}",
        "x = RandomUniform int64<1>{" VAST "} dtype=float32",
        "x = Sum float32<" VAST ",0> int32{1}",
        "x = MatMul float32<1048576,0> float32<0,1048576>",
        "x = UnsortedSegmentSum float32<1> int32<1>{0} int64{" VAST "}",
        "x = TensorListFromTensor float32<2000000000,0> int32{-1}",
        "l = TensorListReserve int32<1>{1024} int32{2000000000} element_dtype=float32\n"
        "x = TensorListStack l int32{-1} element_dtype=float32",
        "q = FIFOQueueV2 component_types=[float32]\nx = QueueEnqueueManyV2 q float32<" VAST ",0>",
    };
    for (size_t i = 0; i < TD_LENGTH(scripts); i++) {
        td_status status = load(scripts[i]);
        status = status == TD_OK ? run("x") : status;
        ck_assert_msg(status == TD_RESOURCE_EXHAUSTED && strstr(td_error_message(), "memory limit"),
                      "%s: %s", scripts[i], td_error_message());
    }
}
END_TEST

START_TEST(a_node_with_thousands_of_empty_outputs_leaves_the_loop_thread) {
    assert_ok(load("x = Split int32{0} float32<0> num_split=4000 ^wait\nwait = Timestamp\n"));
    td_plan_request request = {.targets = {(char *[]){"x"}, 1}};
    td_execution execution;
    assert_ok(td_execution_init(&execution, graph.program, &request, &graph.holder, NULL, true));
    ck_assert(td_execution_continue(&execution, &(double){60 * 1000}) == TD_DEFERRED);
    assert_ok(td_execution_continue(&execution, NULL));
    td_execution_deinit(&execution);
}
END_TEST

/* ---- Readers ---- */

enum { LINE_COUNT = 60000, LINE_SIZE = 100 }; /* more than the memory limit */

static void write_lines(const char *path) {
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    for (int i = 0; i < LINE_COUNT; i++) {
        fprintf(file, "%*d\n", LINE_SIZE - 1, i);
    }
    fclose(file);
}

/* Returns the number of the line that should come next. */
static long expect_lines_from(long next) {
    const td_string *lines = td_value_data(&result);
    for (int64_t i = 0; i < td_value_count(&result); i++, next++) {
        char line[LINE_SIZE];
        snprintf(line, sizeof line, "%*ld", LINE_SIZE - 1, next);
        if (lines[i].size != LINE_SIZE - 1 || memcmp(lines[i].data, line, lines[i].size) != 0) {
            ck_abort_msg("line %ld is missing", next);
        }
    }
    return next;
}

/* Wherever the deadlines happen to fall, no record may be lost. */
START_TEST(a_batch_that_is_stopped_halfway_loses_no_record) {
    char folder[] = "/tmp/tensord-lines-XXXXXX", path[sizeof folder + sizeof "/lines"];
    ck_assert_ptr_nonnull(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/lines", folder);
    write_lines(path);
    assert_ok(td_files_set_root(folder));
    assert_ok(load("names = FIFOQueueV2 component_types=[string]\nreader = TextLineReaderV2\n"
                   "put = QueueEnqueueV2 names string{\"lines\"}\n"
                   "close = QueueCloseV2 names ^put\none = ReaderReadV2 reader names\n"
                   "some = ReaderReadUpToV2 reader names int64{3000}\n"
                   "all = ReaderReadUpToV2 reader names int64{60000}\n"
                   "count = ReaderNumRecordsProducedV2 reader\n"));
    assert_ok(run("close"));
    assert_fails(run("all"), TD_RESOURCE_EXHAUSTED, "memory limit");
    ck_assert_int_eq(fetch_number("count"), 0);
    assert_ok(fetch("one:1", NULL));
    long next = expect_lines_from(0);
    for (int64_t time = 50 * 1000; next < LINE_COUNT;) {
        td_status status = fetch("some:1", &(td_cancel){.deadline = td_now() + time});
        ck_assert_msg(status == TD_OK || status == TD_DEADLINE_EXCEEDED, "%s", td_error_message());
        next = status == TD_OK ? expect_lines_from(next) : next;
        time = status == TD_OK ? time / 2 + 1 : time * 2;
    }
    ck_assert_int_eq(fetch_number("count"), LINE_COUNT);
    ck_assert(unlink(path) == 0 && rmdir(folder) == 0);
}
END_TEST

/* ---- Cycles of references ---- */

#define ONE_NUMBER "numbers = TensorDataset int32{1}\n"
#define A_RESOURCE " output_types=[resource] output_shapes=[]"

/* `d` maps its one element to what the named iterator `source` gives. */
#define MAPS_TO_SOURCE                                                                             \
    "def pull a:int32 i:resource -> resource\nnext = IteratorGetNext i" A_RESOURCE "\n"            \
    "return next\n" ONE_NUMBER "source = IteratorV2 container=\"\" shared_name=\"\"" A_RESOURCE    \
    "\n"                                                                                           \
    "d = MapDataset numbers source f=@pull\n"

START_TEST(a_cache_cannot_keep_the_iterator_that_goes_through_it) {
    assert_ok(load("def make a:int32 -> resource\ni = AnonymousIteratorV3\nreturn i\n" ONE_NUMBER
                   "d = MapDataset numbers f=@make\nd = CacheDataset d string{\"\"}\n"
                   "i = DatasetToSingleElement d" A_RESOURCE "\ncycle = MakeIterator d i\n"));
    assert_fails(run("cycle"), TD_INVALID_ARGUMENT, "anonymous iterator");
}
END_TEST

START_TEST(a_cache_cannot_keep_itself) {
    assert_ok(load(MAPS_TO_SOURCE "d = CacheDataset d string{\"\"}\nheld = TensorDataset d\n"
                                  "start = MakeIterator held source\n"
                                  "cycle = DatasetToSingleElement d ^start" A_RESOURCE "\n"));
    assert_fails(run("cycle"), TD_INVALID_ARGUMENT, "another cache");
}
END_TEST

START_TEST(a_cache_goes_on_past_an_element_that_it_refuses) {
    assert_ok(load(MAPS_TO_SOURCE
                   "d = CacheDataset d string{\"\"}\nheld = TensorDataset d\n"
                   "i = IteratorV2 container=\"\" shared_name=\"\"" A_RESOURCE "\n"
                   "start = MakeIterator held source\nown = MakeIterator d i ^start\n"
                   "next = IteratorGetNext i" A_RESOURCE "\n"));
    assert_ok(run("own"));
    assert_fails(run("next"), TD_INVALID_ARGUMENT, "another cache");
    assert_fails(run("next"), TD_OUT_OF_RANGE, "End of sequence");
}
END_TEST

START_TEST(an_iterator_cannot_get_into_its_own_buffer) {
    assert_ok(load(MAPS_TO_SOURCE
                   "d = WindowDataset d int64{2} int64{1} int64{1} bool{0}\n"
                   "i = AnonymousIteratorV3\nheld = TensorDataset i\n"
                   "start = MakeIterator held source\nown = MakeIterator d i ^start\n"
                   "cycle = IteratorGetNext i ^own" A_RESOURCE "\n"));
    assert_fails(run("cycle"), TD_INVALID_ARGUMENT, "anonymous iterator");
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("graphs", setup, teardown,
                    nodes_of_one_name_in_two_functions_have_their_own_queues,
                    a_fill_fails_though_the_assignment_that_it_is_fused_with_is_dead,
                    a_tiny_node_that_asks_for_a_vast_tensor_is_refused,
                    a_node_with_thousands_of_empty_outputs_leaves_the_loop_thread,
                    a_batch_that_is_stopped_halfway_loses_no_record,
                    a_cache_cannot_keep_the_iterator_that_goes_through_it,
                    a_cache_cannot_keep_itself, a_cache_goes_on_past_an_element_that_it_refuses,
                    an_iterator_cannot_get_into_its_own_buffer);
}
