/* A GraphDef, as a client sends it: import, then runs and gradients. */
#include "proto/base/list.h"
#include "proto/message.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/message_mutator.h"
#include "tests/fuzz/op_scripts.h"
#include "tests/support/sandbox.h"

#include <string.h>

/* What the scripts of single ops lack. */
static const char *const programs[] = {
    /* A branch of Switch and Merge, in a loop within a loop. */
    "a = Enter $float32{1} frame_name=\"outer\"\n"
    "limit = Enter float32{40} frame_name=\"outer\" is_constant=true\n"
    "m = Merge a a_next\nless = Less m limit\ngo = LoopCond less\ns = Switch m go\n"
    "b = Enter s:1 frame_name=\"inner\"\n"
    "two = Enter float32{2} frame_name=\"outer\" is_constant=true\n"
    "bound = Mul s:1 two\nend = Enter bound frame_name=\"inner\" is_constant=true\n"
    "n = Merge b b_next\nunder = Less n end\non = LoopCond under\nt = Switch n on\n"
    "same = Equal t:1 end\nfork = Switch t:1 same\nleft = Exp fork\nright = Neg fork:1\n"
    "join = Merge left right\nb_next = NextIteration join\nb_exit = Exit t\n"
    "a_next = NextIteration b_exit\nExit s\n",

    /* Functions that call each other and themselves, by name and with effects. */
    "def down v:resource n:int32 -> int32\n"
    "add = AssignAddVariableOp v n\nfewer = Sub n int32{1}\n"
    "r = If fewer:z:0 v fewer:z:0 then_branch=@down else_branch=@stop Tout=[int32]\n"
    "return r:output:0 ^add\n"
    "def stop v:resource n:int32 -> int32\nr = ReadVariableOp v dtype=int32\nreturn r:value:0\n"
    "def both v:resource -> int32\nr = down v int32{3}\nreturn r:result0:0\n"
    "v = VarHandleOp dtype=int32 shape=<> container=\"c\" shared_name=\"v\"\n"
    "set = AssignVariableOp v int32{0}\nboth v ^set\n",

    /* A native client's loop around a branch, which has a gradient. */
    "w = Identity $float32<3>\n"
    "p = Placeholder dtype=float32\nq = Placeholder dtype=float32\n"
    "sine = Sin p\nproduct = Mul p q\nmore = AddV2 product float32{1}\n"
    "yes = Outline p q sine arguments=2\nno = Outline p q more arguments=2\n"
    "i = Placeholder dtype=int32\nx = Placeholder dtype=float32\ny = Placeholder dtype=float32\n"
    "less = Less i int32{3}\ntest = Outline i x y less arguments=3\n"
    "chosen = If i x y then_branch=@yes else_branch=@no Tout=[float32]\nj = AddV2 i int32{1}\n"
    "body = Outline i x y j chosen y arguments=3\n"
    "loop = While int32{0} $float32<3> w cond=@test body=@body\nSum loop:1 int32{0}\n",

    /* One that fills a list, and reads a variable. */
    "v = VarHandleOp dtype=float32 shape=<3>\nset = AssignVariableOp v $float32<3>\n"
    "l = Placeholder dtype=resource\nh = Placeholder dtype=resource\n"
    "size = TensorListLength l\nless = Less size int32{2}\ntest = Outline l h less arguments=2\n"
    "read = ReadVariableOp h dtype=float32\nsquare = Square read\n"
    "longer = TensorListPushBack l square\nbody = Outline l h longer h arguments=2\n"
    "empty = EmptyTensorList int32{-1} int32{-1} element_dtype=float32\n"
    "loop = While empty v cond=@test body=@body ^set\n"
    "TensorListStack loop int32{-1} element_dtype=float32\n",

    /* Products that fuse with sums, updates and an optimizer. */
    "w = VariableV2 dtype=float32 shape=<192,192>\ng = VariableV2 dtype=float32 shape=<192,192>\n"
    "zeros = Fill int32{192,192} float32{0}\nset = Assign w zeros\n"
    "like = ZerosLike set\nclear = Assign g like\nx = Identity $float32<2,192>\n"
    "p = MatMul x set\nsum = BiasAdd p $float32<192>\ny = Relu sum\n"
    "d = MatMul x y transpose_a=true\nadd = AssignAdd clear d\n"
    "step = ApplyGradientDescent w float32{0.5} add\nz = Mul y y ^step\nTanh z\n",

    /* A pipeline that works ahead, and a wait that a later step ends. */
    "def f a:int64 q:resource -> int64\nput = QueueEnqueueV2 q a\nreturn a ^put\n"
    "q = FIFOQueueV2 component_types=[int64] capacity=4\n"
    "d = RangeDataset int64{0} int64{3} int64{1} output_types=[int64]\n"
    "d = ParallelMapDatasetV2 d q int64{2} f=@f\nd = CacheDataset d string{\"\"}\n"
    "d = RepeatDataset d int64{2}\nd = PrefetchDataset d int64{2}\n"
    "i = AnonymousIteratorV3\nstart = MakeIterator d i\n"
    "got = QueueDequeueV2 q component_types=[int64]\n"
    "next = IteratorGetNext i output_types=[int64] output_shapes=[<>] ^start\nAddV2 got next\n",
};

static const char *op_names[1024];

void fuzz_setup(void) {
    exercise_setup();
    const td_registry *registry = &sandbox_runtime()->registry;
    fuzz_require(registry->count + 1 < TD_LENGTH(op_names));
    for (size_t i = 0; i < registry->count; i++) {
        op_names[i] = td_registry_at(registry, i)->op->name;
    }
    op_names[registry->count] = SANDBOX_OUTLINE_OP;
}

static void add_seed(td_string text, bool must_succeed) {
    td_scratch scratch = {0};
    const Td__GraphDef *graph = script_parse(text, &scratch);
    fuzz_require(graph);
    fuzz_require_ok(must_succeed ? exercise(graph, false) : TD_OK);
    uint8_t *bytes = td_scratch_allocate(&scratch, td__graph_def__get_packed_size(graph));
    fuzz_require(bytes);
    fuzz_add_seed(bytes, td__graph_def__pack(graph, bytes));
    td_scratch_deinit(&scratch);
}

/* The other ops differ only in their kernels, which the target `ops` covers. */
static bool matters_to_graphs(const td_signature *signature) {
    const td_op *op = signature->op;
    return op->flow != TD_FLOW_NONE || (op->flags & (TD_OP_MERGES | TD_OP_FORWARDS_REF)) ||
           (op->flags & (TD_OP_MAY_WAIT | TD_OP_MAKES_HANDLE)) || strstr(op->name, "MatMul") ||
           (op->attrs && strstr(op->attrs, ": function")) || strstr(op->name, "Assign") ||
           strstr(op->name, "Switch") || strstr(op->name, "Const");
}

void fuzz_seeds(void) {
    for (size_t i = 0; i < TD_LENGTH(programs); i++) {
        add_seed((td_string){programs[i], strlen(programs[i])}, true);
    }
    const td_registry *registry = &sandbox_runtime()->registry;
    for (size_t i = 0; i < registry->count; i++) {
        script sample = {0};
        if (matters_to_graphs(td_registry_at(registry, i))) {
            op_script_write(&sample, td_registry_at(registry, i));
            add_seed(script_text(&sample), false);
        }
    }
}

void fuzz_one(const uint8_t *bytes, size_t size) {
    td_scratch scratch = {0};
    Td__GraphDef *graph;
    if (td_message_unpack(&td__graph_def__descriptor, bytes, size, &scratch, (void *)&graph) ==
        TD_OK) {
        exercise(graph, true);
    }
    td_scratch_deinit(&scratch);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    static const char *const devices[] = {"/cpu:1", "/device:CPU:0", "/gpu:0", "/job:a/task:1",
                                          NULL};
    static const message_words words[] = {{"op", op_names}, {"device", devices}, {0}};
    return message_mutate(&td__graph_def__descriptor, words, bytes, size, capacity, seed);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t capacity, unsigned seed) {
    return message_cross(&td__graph_def__descriptor, first, first_size, second, second_size, out,
                         capacity, seed);
}
