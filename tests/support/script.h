/* Graphs as text, for tests that make many of them. A node takes one line:
 *
 *     v = VariableV2 dtype=float32 shape=<2,3>
 *     set = Assign v $float32<2,3>{1,2}
 *     Split int32{0} v num_split=2 ^set
 *
 * A label that is given again hides the earlier node. After the op come, in any order:
 *
 *     v  split:1  ^set     an input; a control dependency
 *     int32<2,3>{1,2}      a constant, whose elements repeat. With no shape it is a scalar or a
 *                          vector; with no elements it holds 1, 2, 3, 1...
 *     $int32{1}            a placeholder, which keeps what to feed it in SCRIPT_FEED_ATTR
 *     key=value            true, 1, 0.5, "a\x00", int32, <2,?>, <*>, @function, a tensor, or [1,2]
 *
 * The lines from `def name x:float32 -> float32` to `return y ^effect` are a FunctionDef. */
#pragma once

#include "proto/base/dtype.h"
#include "proto/base/error.h"
#include "proto/base/scratch.h"
#include "proto/graph.pb-c.h"

#define SCRIPT_FEED_ATTR "_feed"

/* NULL if the text is malformed. The graph is in the scratch. */
Td__GraphDef *script_parse(td_string text, td_scratch *scratch);

/* NULL if the node has no such attribute. */
const Td__AttrValue *script_find_attr(const Td__NodeDef *node, const char *key);

/* Text that is being written. Zeroed is empty; what does not fit is dropped. */
typedef struct script {
    size_t size;
    char text[16 << 10];
} script;

static inline td_string script_text(const script *source) {
    return (td_string){source->text, source->size};
}

TD_PRINTF(2) void script_write(script *out, const char *format, ...);
/* As the inside of a string. */
void script_write_escaped(script *out, td_string bytes);
/* The inverse. `out_bytes` has room for as many bytes as the text has. */
size_t script_unescape(td_string text, char *out_bytes);
