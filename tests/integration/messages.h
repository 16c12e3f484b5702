/* Protobuf messages as expressions, which last to the end of the block. */
#pragma once

#include "proto/tensord.pb-c.h"

#define MESSAGE(type, name, ...)                                                                   \
    (&(Td__##type){PROTOBUF_C_MESSAGE_INIT(&td__##name##__descriptor), __VA_ARGS__})
/* Among a message's fields: REPEATED(shape, int64_t, 2, 3). */
#define REPEATED(field, type, ...)                                                                 \
    .field = ((type[]){__VA_ARGS__}), .n_##field = sizeof((type[]){__VA_ARGS__}) / sizeof(type)

#define REQUEST(kind, ...)                                                                         \
    MESSAGE(Request, request, .call_case = TD__REQUEST__CALL_##kind, __VA_ARGS__)
#define PING REQUEST(PING, .ping = MESSAGE(Empty, empty, ))
#define HELLO(number) REQUEST(HELLO, .hello = MESSAGE(Hello, hello, .version = (number)))
#define EXTEND(...) REQUEST(EXTEND, .extend = MESSAGE(Extend, extend, __VA_ARGS__))
#define RUN(...) REQUEST(RUN, .run = MESSAGE(Run, run, __VA_ARGS__))

#define GRAPH(...) MESSAGE(GraphDef, graph_def, REPEATED(node, Td__NodeDef *, __VA_ARGS__))
#define NODE(name_, op_, ...) MESSAGE(NodeDef, node_def, .name = (name_), .op = (op_), __VA_ARGS__)
#define INPUTS(...) REPEATED(input, char *, __VA_ARGS__)
#define ATTRS(...) REPEATED(attr, Td__AttrEntry *, __VA_ARGS__)
#define ATTR(key_, kind, ...)                                                                      \
    MESSAGE(AttrEntry, attr_entry, .key = (key_),                                                  \
            .value = MESSAGE(AttrValue, attr_value, .value_case = TD__ATTR_VALUE__VALUE_##kind,    \
                             __VA_ARGS__))

#define DIM(size_) MESSAGE(TensorShapeProto__Dim, tensor_shape_proto__dim, .size = (size_))
#define DIMS(...)                                                                                  \
    MESSAGE(TensorShapeProto, tensor_shape_proto,                                                  \
            REPEATED(dim, Td__TensorShapeProto__Dim *, __VA_ARGS__))
#define TENSOR(dtype_, ...) MESSAGE(TensorProto, tensor_proto, .dtype = (dtype_), __VA_ARGS__)
#define ZEROS(dtype_, ...) TENSOR(dtype_, .tensor_shape = DIMS(__VA_ARGS__))
/* `value` is evaluated twice. */
#define CONSTANT(name_, value)                                                                     \
    NODE(name_, "Const",                                                                           \
         ATTRS(ATTR("dtype", TYPE, .type = (value)->dtype),                                        \
               ATTR("value", TENSOR, .tensor = (value))))
