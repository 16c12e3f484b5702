#include "tests/fuzz/programs.h"

#include "proto/base/list.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/support/random_graph.h"

#include <string.h>

enum { RANDOM_GRAPHS = 16, MOST_RANDOM_TEXT = 3000 };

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

    /* Slices of a checkpoint, and strings in one. */
    "save = SaveV2 string{\"a\"} string{\"w\",\"w\",\"s\"} string{\"4 3 0,2:-\",\"4 3 "
    "2,2:-\",\"\"} "
    "float32<2,3> float32<2,3> string<2>\n"
    "RestoreV2 string{\"a\"} string{\"w\",\"s\"} string{\"4 3 1,2:1,2\",\"\"} "
    "dtypes=[float32,string] ^save\n",

    /* Lists within lists, and the gradient of a pop. */
    "inner = TensorListFromTensor $float32<2,3> int32<1>{3}\n"
    "outer = EmptyTensorList int32{-1} int32{-1} element_dtype=resource\n"
    "outer = TensorListPushBack outer inner\nsum = AddN outer outer\n"
    "last = TensorListPopBack sum int32{-1} element_dtype=resource\nTensorListLength last:1\n"
    "item = TensorListPopBack inner int32{-1} element_dtype=float32\nSquare item:1\n",

    /* Other forms of ops whose plain scripts take a short path. */
    "Einsum $float32<2,3,3,4> $float32<4,5,2> equation=\"abbc,cda->dab\"\n"
    "Einsum $float32<2,1,3,4> $float32<5,4,2> equation=\"...ab,...bc->...ca\"\n",
    "RaggedTensorToTensor int32{-1} $float32<3,2> $float32<2> int32{2} int32{0,0,1} "
    "int32{0,1,2} row_partition_types=[\"FIRST_DIM_SIZE\",\"VALUE_ROWIDS\",\"VALUE_ROWIDS\"]\n",
    "StringSplit $string{\"a b\",\"\"} string{\"\"}\nStringSplitV2 $string{\" a b\",\"\"} "
    "string{\"\"}\n",
    "Conv2D $float32<2,3,6,7> $float32<2,3,3,4> padding=\"EXPLICIT\" data_format=\"NCHW\" "
    "strides=[1,1,2,1] dilations=[1,1,1,2] explicit_paddings=[0,0,0,0,1,0,2,1]\n",
    "q = PaddingFIFOQueueV2 component_types=[float32] shapes=[<?,?>]\n"
    "a = QueueEnqueueV2 q $float32<2,3>\nb = QueueEnqueueV2 q $float32<3,1> ^a\n"
    "close = QueueCloseV2 q ^b\nQueueDequeueUpToV2 q int32{3} component_types=[float32] ^close\n",
};

void programs_each(void (*visit)(td_string text)) {
    for (size_t i = 0; i < TD_LENGTH(programs); i++) {
        td_string text = {programs[i], strlen(programs[i])};
        fuzz_require_ok(exercise_script(text, false));
        visit(text);
    }
    for (unsigned count = 0, seed = 1; count < RANDOM_GRAPHS;) {
        random_graph graph;
        random_graph_init(&graph, &seed);
        if (graph.text.size <= MOST_RANDOM_TEXT) {
            visit(script_text(&graph.text));
            count++;
        }
    }
}
