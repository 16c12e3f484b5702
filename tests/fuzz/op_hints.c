/* With no hint, a tensor has the shape <2,3>, but a `host` one, a bool or a string is a scalar. */
#include "tests/fuzz/op_scripts.h"

#define LINES "file = WriteFile string{\"a\"} string{\"b,1\\x0acd,2\\x0a\"}\n"
#define RECORDS                                                                                    \
    "file = WriteFile string{\"a\"} "                                                              \
    "string{\"\\x02\\x00\\x00\\x00\\x00\\x00\\x00\\x00x'\\x0b4ab\\x1c\\xb0\\xf0\\xf4\"}\n"
#define DEFLATED                                                                                   \
    "file = WriteFile string{\"a\"} "                                                              \
    "string{\"x\\x9cK\\xe4J\\xe2\\x02\\x00\\x02t\\x00\\xd8\"}\n"
#define SAVE "save = SaveV2 string{\"a\"} string<1>{\"w\"} string<1>{\"\"} float32<2,3>\n"
#define NAMES                                                                                      \
    "names = FIFOQueueV2 component_types=[string]\n"                                               \
    "put = QueueEnqueueV2 names string{\"a\"} ^file\n"
#define QUEUE(v2)                                                                                  \
    "q = FIFOQueue" v2 " component_types=[float32] shapes=[<3>]\n"                                 \
    "put = QueueEnqueueMany" v2 " q float32<2,3>\n"
#define USE_QUEUE(v2, first, type)                                                                 \
    "put = QueueEnqueueMany" v2 " x " first "float32<2,3>\n"                                       \
    "QueueDequeueMany" v2 " x int32{2} component_types=[" type "float32] ^put\n"
#define BARRIER "b = Barrier component_types=[float32] shapes=[<3>]\n"
#define INSERT "put = BarrierInsertMany b string{\"a\",\"b\"} float32<2,3> component_index=0\n"
#define SPARSE_GRADIENT                                                                            \
    "put = SparseAccumulatorApplyGradient a int64{0} int64{0,1} float32<2,3> int64{2,3} "          \
    "has_known_shape=true\n"
#define TABLE(kind) "t = " kind " key_dtype=int32 value_dtype=float32\n"
#define FUNCTION(signature, lines) "def " signature "\n" lines "\n"
#define NEGATE FUNCTION("f a:float32 -> float32", "b = Neg a\nreturn b")
#define IS_SMALL                                                                                   \
    FUNCTION("small a:float32 -> bool",                                                            \
             "b = Sum a int32{}\nc = Less b float32{9}\nd = Reshape c int32{-1,1}\n"               \
             "e = All d int32{0,1}\nreturn e")
#define SLICES "d = TensorSliceDataset $float32<5,3>\n"
#define ITERATOR "i = IteratorV2 output_types=[] output_shapes=[] container=\"\" shared_name=\"\"\n"
#define LOOP(ref, start, next)                                                                     \
    "enter = " ref "Enter " start " frame_name=\"loop\"\n"                                         \
    "limit = Enter float32{9} frame_name=\"loop\" is_constant=true\n"                              \
    "merge = " ref "Merge enter next\nless = Less merge limit\ngo = LoopCond less\n"               \
    "branch = " ref "Switch merge go\nstep = " next " branch:1 limit\n"                            \
    "next = " ref "NextIteration step\nexit = " ref "Exit branch\n"
#define EXAMPLE                                                                                    \
    "\\x0a\\x29\\x0a\\x0d\\x0a\\x01d\\x12\\x08\\x12\\x06\\x0a\\x04\\x00\\x00\\x80?"                \
    "\\x0a\\x0b\\x0a\\x01s\\x12\\x06\\x1a\\x04\\x0a\\x02\\x01\\x02"                                \
    "\\x0a\\x0b\\x0a\\x01r\\x12\\x06\\x0a\\x04\\x0a\\x02ab"

const op_hint op_hints[] = {
    /* Shapes and layout */
    {"*", "axis={0} reduction_indices=<1>{1} dimension={1} indices={0,1} shape={2,3} dims={2,3}"},
    {"Pack|Unpack|OneHot", "axis=0 depth={3} on_value={1} off_value={0}"},
    {"Fill", "value={1}"},
    {"Range", "start={1} limit={7} delta={2}"},
    {"Broadcast*Args", "s0={2,3} s1={1,3}"},
    {"ConcatOffset", "concat_dim={0}"},
    {"Split", "split_dim={0}"},
    {"SplitV", "size_splits={1,2}"},
    {"Slice", "begin={0,1} size={2,2}"},
    {"*StridedSlice*", "begin={0,0} end={2,3} strides={1,2} value=<2,2> dy=<2,2>"},
    {"Tile|_TileGradientArgs", "multiples={2,1}"},
    {"Transpose|InvertPermutation", "perm={1,0}"},
    {"InvertPermutation", "x={1,0}"},
    {"Pad*|MirrorPad*", "paddings=<2,2>{0,1} constant_values={1} mode=\"REFLECT\""},
    {"MirrorPadGrad", "input=<3,4>"},
    {"ReverseV2", "axis=<1>{1}"},
    {"ReverseSequence", "seq_lengths={1,3} seq_dim=1"},
    {"All|Any", "input=<2,3>{1,0}"},
    {"_ReducedShape", "axes=<1>{1}"},
    {"Bitcast", "type=uint8"},
    {"Cast", "DstT=int32"},
    {"SpaceTo*|*ToSpace*", "input=<4,2,2,4> block_shape={2,2} paddings=<2,2>{0} crops=<2,2>{0}"},
    {"EnsureShape|Placeholder*|FakeParam|Var*|*Accumulator", "shape=<2,3>"},

    /* Indexing */
    {"*Nd|*ScatterNd*|TensorScatter*", "indices=<2,1>{0,1}"},
    {"*Segment*", "segment_ids={0,1} num_segments={2} output_dim0={2} dense_output_dim0={2}"},
    {"*Dynamic*", "partitions={0,1}"},
    {"SparseToDense", "sparse_indices=<2,2>{0,1,1,2} output_shape={2,3} sparse_values={1,2} "
                      "default_value={0}"},
    {"DenseBincount", "size={4}"},
    {"DenseToDenseSetOperation", "set_operation=\"union\""},
    {"RaggedTensorToTensor", "values=<3> default_value={0} row_partition_tensors=int32{0,1,3} "
                             "row_partition_types=[\"ROW_SPLITS\"]"},
    {"Unique|ListDiff", "x=<5> y=<2>"},
    {"InTopKV2", "targets={0,1} k={2}"},
    {"SparseSoftmax*", "labels={0,1}"},
    {"*CountUpTo", "ref={0} resource={0}"},

    /* Products and optimizers */
    {"*MatMul*|*Factors", "a=<2,4> b=<4,3> x=<2,2,4> y=<2,4,3>"},
    {"_MatMulBiasAdd", "addend=<3>"},
    {"Einsum", "equation=\"ab,cb->ac\""},
    {"BiasAdd", "bias=<3>"},
    {"*Apply*", "lr={1} alpha={1} momentum={1} rho={1} epsilon={1} beta1={1} beta2={1} "
                "beta1_power={0} beta2_power={0}"},
    {"_Factored*", "grad=<2,4> delta=<2,4> b=<4,3>"},

    /* Images */
    {"*Conv2*|*Pool*", "padding=\"SAME\" strides=[1,1,1,1] ksize=[1,2,2,1] input=<2,4,5,3> "
                       "value=<2,4,5,3> orig_input=<2,4,5,3> orig_output=<2,4,5,3> grad=<2,4,5,3> "
                       "out_backprop=<2,4,5,3> filter=<2,2,3,3> filter_sizes={2,2,3,3} "
                       "input_sizes={2,4,5,3} orig_input_shape={2,4,5,3}"},
    {"Depthwise*", "filter=<2,2,3,1> filter_sizes={2,2,3,1}"},
    {"*Pool*V2", "ksize={1,2,2,1} strides={1,1,1,1}"},
    {"FusedBatchNorm*", "x=<2,4,5,3> y_backprop=<2,4,5,3> scale=<3> offset=<3> mean=<3> "
                        "variance=<3> reserve_space_1=<3> reserve_space_2=<3>"},
    {"Resize*", "images=<2,4,5,3> grads=<2,4,5,3> original_image=<2,6,7,3> size={6,7}"},
    {"Encode*", "image=<4,5,3>"},
    {"DecodePng|DecodeImage", "contents={\"~\"}", .made = "EncodePng uint8<4,5,3>"},
    {"DecodeJpeg", "contents={\"~\"}", .made = "EncodeJpeg uint8<9,17,3> optimize_size=true"},

    /* Random numbers */
    {"*Random*|Stateless*", "minval={0} maxval={5} key=<1> counter=<2> alg={1}"},
    {"Stateless*", "seed={1,2}"},

    /* Strings and other bytes */
    {"String*|Substr|ReduceJoin|Static*",
     "input={\"a+b\",\"+\\xc3\\xa9,c\"} delimiter={\"+\"} sep={\",\"} pos={1} len={2} "
     "string_tensor={\"1.5\",\"-2\"} pattern=\"a.*b?c\""},
    {"ReduceJoin", "inputs=<2,3>"},
    {"DecodeRaw", "bytes={\"abcdefgh\"}"},
    {"DecodeCSV", "records={\"1,\\x22a\\x22\",\",b\"} record_defaults=float32<1>+string<0>"},
    {"ParseTensor", "serialized={\"~\"}", .made = "SerializeTensor float32<2,3>"},
    {"ParseExampleV2",
     "serialized=<2>{\"" EXAMPLE "\"} names=<0> sparse_keys=<1>{\"s\"} dense_keys=<1>{\"d\"} "
     "ragged_keys=<1>{\"r\"} dense_defaults=<1> num_sparse=1 sparse_types=[int64] "
     "dense_shapes=[<1>] ragged_value_types=[string] ragged_split_types=[int64]"},
    {"ScalarSummary", "tags=<2,3>"},
    {"MergeSummary", "inputs=string{\"~\"}", .made = "HistogramSummary string{\"a\"} float32<5>"},
    {"Print", "first_n=0"},
    {"PrintV2", "input={\"\"} end=\"\""},
    {"*SessionTensor", "handle=h", "h = GetSessionHandle float32<2,3>\n"},

    /* Files */
    {"ReadFile|MatchingFiles", "^file pattern={\"*\"}", LINES},
    {"SaveV2|RestoreV2",
     "tensors=<2,3> tensor_names=<1>{\"w\"} shape_and_slices=<1>{\"2+3+0,2:-\"}"},
    {"RestoreV2", "^save", SAVE},
    {"MergeV2Checkpoints", "^save checkpoint_prefixes=<1>{\"a\"} destination_prefix={\"b/c\"}",
     SAVE},
    {"Reader*", "^put reader_handle=r queue_handle=names num_records={2}",
     LINES NAMES "r = TextLineReaderV2\n"},
    {"*ReaderV2", NULL, NULL, NAMES "ReaderReadV2 x names ^put\n"},
    {"@(Text|Whole|Identity)*ReaderV2", NULL, LINES},
    {"TFRecord*", NULL, RECORDS},
    {"FixedLengthRecord*|TextLineDataset", "encoding=\"ZLIB\"", DEFLATED},
    {"*RecordDataset*|TextLineDataset", "^file header_bytes={0} footer_bytes={0}"},
    {"FixedLengthRecordDatasetV2|TextLineDataset", "compression_type={\"ZLIB\"}"},
    {"TFRecordDataset", "compression_type={\"\"}"},

    /* Queues, barriers, accumulators and tables */
    {"Queue*", "^put handle=q n={2}"},
    {"QueueEnqueue|QueueEnqueueV2", "components=<3>"},
    {"Queue*V2", NULL, QUEUE("V2")},
    {"Queue!(*V2)", NULL, QUEUE("")},
    {"*Queue|*QueueV2|Barrier", "component_types=[float32] shapes=[<3>]"},
    {"Padding*", "shapes=[<?>]"},
    {"!(Priority)Queue", NULL, NULL, USE_QUEUE("", "", "")},
    {"!(Priority)QueueV2", NULL, NULL, USE_QUEUE("V2", "", "")},
    {"PriorityQueue", NULL, NULL, USE_QUEUE("", "int64{2,1} ", "int64,")},
    {"PriorityQueueV2", NULL, NULL, USE_QUEUE("V2", "int64{2,1} ", "int64,")},
    {"Barrier?*", "^put handle=b keys={\"c\",\"d\"} component_index=0", BARRIER INSERT},
    {"Accumulator*", "^put handle=a",
     "a = ConditionalAccumulator dtype=float32 shape=<*>\n"
     "put = AccumulatorApplyGradient a int64{0} float32<2,3>\n"},
    {"ResourceAccumulator*|_AccumulatorTake", "^put handle=a",
     "a = ResourceConditionalAccumulator dtype=float32 shape=<*>\n"
     "put = ResourceAccumulatorApplyGradient a int64{0} float32<2,3>\n"},
    {"?(_)SparseAccumulator*", "^put handle=a gradient_indices={0,1} gradient_shape={2,3}",
     "a = SparseConditionalAccumulator dtype=float32 shape=<*>\n" SPARSE_GRADIENT},
    {"*Table*", "table_handle=t keys={1,2} values=<2> default_value={0} value={0}"},
    {"LookupTable*V2|_*TableDefault", "^put",
     TABLE("MutableHashTableV2") "put = LookupTableInsertV2 t int32{2,3} float32<2>\n"},
    {"LookupTable!(*V2)", "^put",
     TABLE("MutableHashTable") "put = LookupTableInsert t int32{2,3} float32<2>\n"},
    {"InitializeTable", NULL, TABLE("HashTable")},
    {"InitializeTableV2", NULL, TABLE("HashTableV2")},
    {"*FromTextFile*", "^file key_index=0 value_index=1 delimiter=\",\"", LINES},
    {"*FromTextFile", NULL, "t = HashTable key_dtype=string value_dtype=int64\n"},
    {"*FromTextFileV2", NULL, "t = HashTableV2 key_dtype=string value_dtype=int64\n"},
    {"*OfTensors*", "value_shape=<3>"},
    {"*OfTensorsV2|Anonymous*OfTensors", NULL, NULL,
     "put = LookupTableInsertV2 x int32{2,3} float32<2,3>\n"
     "LookupTableFindV2 x int32{1,2} float32<3> ^put\n"},
    {"DestroyResourceOp", "resource=v", "v = VarHandleOp dtype=float32 shape=<2,3>\n"},
    {"_DescribeResource|_FindResource", "^q name=\"q\" serial=~",
     "q = FIFOQueueV2 component_types=[float32] shared_name=\"q\"\n",
     .made = "q = FIFOQueueV2 component_types=[float32] shared_name=\"q\"\n"
             "d = _DescribeResource name=\"q\" ^q\nnext = AddV2 d:1 int64{1}\nAsString next"},

    /* Lists, optionals, arrays, stacks and tapes */
    {"*TensorList*", "input_handle=l element_shape=<1>{3} max_num_elements={9} size={3} item=<3> "
                     "lengths={1,1} leading_dims=<0>"},
    {"TensorList@(Reserve|ScatterV2)", "num_elements={2}"},
    {"TensorListPushBack", "tensor=<3>"},
    {"TensorListConcat", "element_shape=<3>"},
    {"TensorListSplit", "element_shape={-1,3}"},
    {"TensorList!(Reserve|FromTensor|Split|Scatter|ScatterV2)", NULL,
     "l = TensorListFromTensor $float32<2,3> int32<1>{3}\n"},
    {"TensorList@(Reserve|FromTensor|Scatter*|Split|SetItem|PushBack|Resize)", NULL, NULL,
     "zeros = ZerosLike x\nsum = AddN x zeros x\n"
     "TensorListStack sum int32{-1} element_dtype=float32\n"},
    {"Optional@(Get|Has)Value", "optional=o", "o = OptionalFromValue $float32<2,3>\n"},
    {"TensorArray!(V3)", "handle=a flow_in=flow lengths={1,1,0,0} shape_to_prepend=<1>{2}",
     "a = TensorArrayV3 int32{4} dtype=float32\n"},
    {"TensorArray@(Write|Scatter|Split)V3", "flow_in=a:1"},
    {"TensorArray!(V3|WriteV3|ScatterV3|SplitV3)", NULL,
     "flow = TensorArrayScatterV3 a int32{0,1,2,3} $float32<4,3> a:1\n"},
    {"TensorArrayGrad*", NULL, NULL, "TensorArrayReadV3 x int32{1} x:1 dtype=float32\n"},
    {"Stack?*V2", "^put handle=s",
     "s = StackV2 int32{9} elem_type=float32\nput = StackPushV2 s $float32<2,3>\n"},
    {"_Tape!(Create)", "tape=t T=[float32]", "e = _TapeCreate\nt = _TapePush e $float32<2,3>\n"},

    /* Control flow */
    {"Switch|RefSwitch", "pred={0}"},
    {"*Call|*If|*Case", "then_branch=@f else_branch=@f cond={1} branch_index={0}", NEGATE},
    {"*While", "cond=@small body=@f",
     IS_SMALL FUNCTION("f a:float32 -> float32", "b = AddV2 a a\nreturn b")},

    /* Datasets */
    {"*Dataset*|MakeIterator",
     "input_dataset=d dataset=d another_dataset=d input_datasets=d+d other_arguments= "
     "initial_state=<3> batch_size={2} size={2} count={2} num_shards={2} cycle_length={2} "
     "buffer_size={2} drop_remainder={0} filename={\"\"} cache=d seed_generator=d "
     "output_shapes=[]"},
    {"!(Range|Tensor|TensorSlice|Text*|*Record)Dataset*|Iterator*|MakeIterator", NULL, SLICES},
    {"RangeDataset", "stop={5} output_types=[int64]"},
    {"PaddedBatch*", "padded_shapes=int64<1>{-1} padding_values={0} N=1"},
    {"DatasetToSingleElement", "dataset=one", "one = TakeDataset d int64{1}\n"},
    {"?(Parallel)Map*Dataset*", NULL, NEGATE},
    {"FilterDataset|TakeWhileDataset", "predicate=@small", IS_SMALL},
    {"FlatMap*|*Interleave*", NULL,
     FUNCTION("f a:float32 -> resource", "b = TensorSliceDataset a\nreturn b")},
    {"ScanDataset|ReduceDataset", "Targuments=[]"},
    {"ScanDataset", NULL,
     FUNCTION("f a:float32 b:float32 -> float32 float32", "c = AddV2 a b\nreturn c c")},
    {"ReduceDataset", NULL,
     FUNCTION("f a:float32 b:float32 -> float32", "c = AddV2 a b\nreturn c")},
    {"GroupByWindowDataset",
     "key_func_other_arguments= reduce_func_other_arguments= window_size_func_other_arguments= "
     "key_func=@key window_size_func=@size Treduce_func_other_arguments=[] "
     "Twindow_size_func_other_arguments=[]",
     FUNCTION("key a:float32 -> int64", "b = ArgMax a int32{0}\nreturn b")
         FUNCTION("size a:int64 -> int64", "return int64{2}")
             FUNCTION("f a:int64 b:resource -> resource", "return b")},
    {"MakeIterator", "iterator=i", ITERATOR},
    {"Iterator!(V2)", "^start iterator=i resource_handle=i string_handle=s output_shapes=[<3>]",
     ITERATOR "start = MakeIterator d i\ns = IteratorToStringHandle i\n"},
    {"OneShotIterator", NULL, FUNCTION("f -> resource", SLICES "return d"),
     "IteratorGetNext x output_types=[float32] output_shapes=[]\n"},

    /* These do not run alone. */
    {"Enter|Exit|NextIteration", .whole = LOOP("", "$float32{1}", "AddV2")},
    {"Ref@(Enter|Exit|NextIteration)",
     .whole = "v = VariableV2 dtype=float32 shape=<>\nset = Assign v float32{1}\n" LOOP(
         "Ref", "set", "AssignAdd")},
    {"Placeholder", .whole = "Placeholder dtype=float32 shape=<2,?> _feed=float32<2,3>\n"},
    {0},
};
