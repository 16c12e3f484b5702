#include "tests/support/script.h"

#include "proto/base/list.h"
#include "proto/base/shape.h"
#include "proto/base/small_float.h"
#include "proto/message.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A larger tensor stays a list of elements, so that it is the import that is asked for its bytes.
 */
enum { MOST_SPELT_OUT = 1 << 17 };

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./"

typedef struct parser {
    const char *next;
    bool has_failed; /* `next` is then at the end, so every loop stops */
    td_scratch *scratch;
    Td__GraphDef *graph;
    Td__FunctionDef *function; /* that is open */
} parser;

/* ---- Memory ---- */

static void *present(void *pointer) {
    if (!pointer) {
        abort();
    }
    return pointer;
}

#define CREATE(state, name) present(td_message_create(&td__##name##__descriptor, (state)->scratch))

/* The new last item of an array that doubles. `items` points at its pointer. */
static void *extend(parser *state, void *items, size_t *count, size_t size) {
    char *array;
    memcpy(&array, items, sizeof array);
    if ((*count & (*count - 1)) == 0) {
        char *larger = present(td_scratch_array(state->scratch, 2 * *count + 1, size));
        array = *count ? memcpy(larger, array, *count * size) : larger;
        memcpy(items, &array, sizeof array);
    }
    return array + (*count)++ * size;
}

#define APPEND(state, message, field, item)                                                        \
    do {                                                                                           \
        __typeof__(*(message)->field) item_ = (item);                                              \
        memcpy(extend(state, &(message)->field, &(message)->n_##field, sizeof item_), &item_,      \
               sizeof item_);                                                                      \
    } while (0)

TD_PRINTF(2) static char *print(parser *state, const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return present(td_scratch_string(state->scratch, text));
}

/* ---- Tokens ---- */

static void fail(parser *state) {
    state->has_failed = true;
    state->next = "";
}

static bool accept(parser *state, const char *token) {
    bool is_next = strncmp(state->next, token, strlen(token)) == 0;
    state->next += is_next ? strlen(token) : 0;
    return is_next;
}

static bool has_word(parser *state) {
    state->next += strspn(state->next, " ");
    return *state->next && *state->next != '\n';
}

/* In a list that ends with `closer`. */
static bool has_item(parser *state, const char *closer) {
    accept(state, ",");
    if (!*state->next) {
        fail(state);
    }
    return *state->next && !accept(state, closer);
}

static char *read_name(parser *state) {
    size_t size = strspn(state->next, NAME_CHARACTERS);
    char *name = present(td_scratch_copy(state->scratch, state->next, size));
    state->next += size;
    if (size == 0) {
        fail(state);
    }
    return name;
}

typedef struct number {
    int64_t integer;
    double real;
    bool is_integer;
} number;

static number read_number(parser *state) {
    char *integer_end, *real_end;
    number read = {(int64_t)strtoull(state->next, &integer_end, 10), strtod(state->next, &real_end),
                   integer_end == real_end};
    if (real_end == state->next) {
        fail(state);
    } else {
        state->next = real_end;
    }
    return read;
}

/* After the opening quote. */
static ProtobufCBinaryData read_string(parser *state) {
    td_string text = {state->next, strcspn(state->next, "\"\n")};
    char *bytes = present(td_scratch_allocate(state->scratch, text.size + 1));
    state->next += text.size;
    if (!accept(state, "\"")) {
        fail(state);
    }
    return (ProtobufCBinaryData){script_unescape(text, bytes), (uint8_t *)bytes};
}

/* ---- Tensors ---- */

static void add_dim(parser *state, Td__TensorShapeProto *shape, int64_t size) {
    Td__TensorShapeProto__Dim *dim = CREATE(state, tensor_shape_proto__dim);
    dim->size = size;
    APPEND(state, shape, dim, dim);
}

/* After the opening bracket. */
static Td__TensorShapeProto *read_shape(parser *state) {
    Td__TensorShapeProto *shape = CREATE(state, tensor_shape_proto);
    shape->unknown_rank = accept(state, "*");
    while (has_item(state, ">")) {
        add_dim(state, shape, accept(state, "?") ? TD_UNKNOWN_SIZE : read_number(state).integer);
    }
    return shape;
}

/* 0 if they are too many to spell out. */
static size_t count_elements(const Td__TensorShapeProto *shape) {
    double count = 1;
    for (size_t axis = 0; axis < shape->n_dim; axis++) {
        count *= (double)(uint64_t)shape->dim[axis]->size;
    }
    return count <= MOST_SPELT_OUT ? (size_t)count : 0;
}

static void store(td_dtype dtype, number element, uint8_t *out) {
    union {
        uint16_t half;
        float singles[2];
        double doubles[2];
        int64_t integer;
    } bits = {.doubles = {0, 0}};
    if (dtype == TD_FLOAT16 || dtype == TD_BFLOAT16) {
        bits.half =
            (dtype == TD_FLOAT16 ? td_float_to_float16 : td_float_to_bfloat16)((float)element.real);
    } else if (dtype == TD_FLOAT32 || dtype == TD_COMPLEX64) {
        bits.singles[0] = (float)element.real;
    } else if (dtype == TD_FLOAT64 || dtype == TD_COMPLEX128) {
        bits.doubles[0] = element.real;
    } else {
        bits.integer = element.integer;
    }
    memcpy(out, &bits, td_dtype_size(dtype));
}

/* The elements as they were written. */
typedef struct listed {
    number *numbers;
    ProtobufCBinaryData *strings;
    size_t n_numbers, n_strings;
} listed;

static void read_elements(parser *state, listed *elements) {
    while (has_item(state, "}")) {
        if (accept(state, "\"")) {
            APPEND(state, elements, strings, read_string(state));
        } else {
            APPEND(state, elements, numbers, read_number(state));
        }
    }
}

static void fill(parser *state, Td__TensorProto *tensor, listed elements) {
    static number numbers[] = {{1, 1}, {2, 2}, {3, 3}};
    static ProtobufCBinaryData strings[] = {{1, (uint8_t *)"1"}, {1, (uint8_t *)"2"}};
    size_t count = count_elements(tensor->tensor_shape), size = td_dtype_size(tensor->dtype);
    if (tensor->dtype == TD_STRING) {
        elements = elements.n_strings ? elements : (listed){NULL, strings, 0, TD_LENGTH(strings)};
        for (size_t i = 0; i < count; i++) {
            APPEND(state, tensor, string_val, elements.strings[i % elements.n_strings]);
        }
        return;
    }
    elements = elements.n_numbers ? elements : (listed){numbers, NULL, TD_LENGTH(numbers)};
    uint8_t *bytes = present(td_scratch_array(state->scratch, count + 1, size + 1));
    size_t done = 0;
    for (; done < count && done < elements.n_numbers; done++) {
        store(tensor->dtype, elements.numbers[done], bytes + done * size);
    }
    for (; done < count; done *= 2) {
        memcpy(bytes + done * size, bytes, (done < count - done ? done : count - done) * size);
    }
    tensor->tensor_content = (ProtobufCBinaryData){count * size, bytes};
}

static bool is_at_tensor(const parser *state) {
    return *state->next == '<' || *state->next == '{';
}

/* After its dtype. */
static Td__TensorProto *read_tensor(parser *state, const char *dtype) {
    Td__TensorProto *tensor = CREATE(state, tensor_proto);
    listed elements = {0};
    tensor->dtype = td_dtype_from_name(dtype);
    tensor->tensor_shape = accept(state, "<") ? read_shape(state) : NULL;
    if (accept(state, "{")) {
        read_elements(state, &elements);
    }
    if (!tensor->tensor_shape) {
        size_t count = elements.n_numbers + elements.n_strings;
        tensor->tensor_shape = CREATE(state, tensor_shape_proto);
        if (count != 1) {
            add_dim(state, tensor->tensor_shape, (int64_t)count);
        }
    }
    fill(state, tensor, elements);
    return tensor;
}

/* ---- Attributes ---- */

#define VALUE(kind, field, content)                                                                \
    ((Td__AttrValue){PROTOBUF_C_MESSAGE_INIT(&td__attr_value__descriptor),                         \
                     TD__ATTR_VALUE__VALUE_##kind, .field = (content)})

static Td__AttrValue read_named_value(parser *state) {
    const char *name = read_name(state);
    if (is_at_tensor(state)) {
        return VALUE(TENSOR, tensor, read_tensor(state, name));
    }
    bool is_true = strcmp(name, "true") == 0;
    return is_true || strcmp(name, "false") == 0 ? VALUE(B, b, is_true)
                                                 : VALUE(TYPE, type, td_dtype_from_name(name));
}

static Td__AttrValue read_item(parser *state) {
    if (accept(state, "\"")) {
        return VALUE(S, s, read_string(state));
    }
    if (accept(state, "<")) {
        return VALUE(SHAPE, shape, read_shape(state));
    }
    if (accept(state, "@")) {
        Td__FunctionName *function = CREATE(state, function_name);
        function->name = read_name(state);
        return VALUE(FUNC, func, function);
    }
    if (isalpha((unsigned char)*state->next)) {
        return read_named_value(state);
    }
    number read = read_number(state);
    return read.is_integer ? VALUE(I, i, read.integer) : VALUE(F, f, (float)read.real);
}

static void add_item(parser *state, Td__AttrList *list, Td__AttrValue item) {
    switch (item.value_case) {
    case TD__ATTR_VALUE__VALUE_S:
        APPEND(state, list, s, item.s);
        break;
    case TD__ATTR_VALUE__VALUE_I:
        APPEND(state, list, i, item.i);
        break;
    case TD__ATTR_VALUE__VALUE_F:
        APPEND(state, list, f, item.f);
        break;
    case TD__ATTR_VALUE__VALUE_TYPE:
        APPEND(state, list, type, item.type);
        break;
    case TD__ATTR_VALUE__VALUE_SHAPE:
        APPEND(state, list, shape, item.shape);
        break;
    case TD__ATTR_VALUE__VALUE_FUNC:
        APPEND(state, list, func, item.func);
        break;
    default:
        fail(state);
    }
}

static Td__AttrValue read_value(parser *state) {
    if (!accept(state, "[")) {
        return read_item(state);
    }
    Td__AttrList *list = CREATE(state, attr_list);
    while (has_item(state, "]")) {
        add_item(state, list, read_item(state));
    }
    return VALUE(LIST, list, list);
}

static void add_attr(parser *state, Td__NodeDef *node, const char *key, Td__AttrValue value) {
    Td__AttrEntry *entry = CREATE(state, attr_entry);
    entry->key = (char *)key;
    entry->value = CREATE(state, attr_value);
    *entry->value = value;
    APPEND(state, node, attr, entry);
}

const Td__AttrValue *script_find_attr(const Td__NodeDef *node, const char *key) {
    for (size_t i = 0; i < node->n_attr; i++) {
        if (strcmp(node->attr[i]->key, key) == 0) {
            return node->attr[i]->value;
        }
    }
    return NULL;
}

/* ---- Nodes ---- */

static size_t node_count(const parser *state) {
    return state->function ? state->function->n_node_def : state->graph->n_node;
}

/* The latest node with this label is named LABEL or LABEL-N. NULL if there is none yet. */
static char *find_label(const parser *state, const char *label) {
    Td__NodeDef **nodes = state->function ? state->function->node_def : state->graph->node;
    size_t size = strlen(label);
    for (size_t i = node_count(state); i-- > 0;) {
        char *name = nodes[i]->name;
        if (*name == *label && strcspn(name, "-") == size && memcmp(name, label, size) == 0) {
            return name;
        }
    }
    return NULL;
}

static void add_node(parser *state, Td__NodeDef *node, char *label) {
    node->name =
        find_label(state, label) ? print(state, "%s-%zu", label, node_count(state)) : label;
    if (state->function) {
        APPEND(state, state->function, node_def, node);
    } else {
        APPEND(state, state->graph, node, node);
    }
}

static char *add_tensor(parser *state, const char *dtype, bool is_fed) {
    Td__NodeDef *node = CREATE(state, node_def);
    Td__TensorProto *tensor = read_tensor(state, dtype);
    node->op = is_fed ? "Placeholder" : "Const";
    add_attr(state, node, "dtype", VALUE(TYPE, type, tensor->dtype));
    add_attr(state, node, is_fed ? SCRIPT_FEED_ATTR : "value", VALUE(TENSOR, tensor, tensor));
    add_node(state, node, "tensor");
    return node->name;
}

static char *read_edge(parser *state, const char *prefix, const char *label) {
    const char *name = find_label(state, label), *output = state->next;
    int size = (int)strspn(output, NAME_CHARACTERS ":");
    state->next += size;
    return print(state, "%s%s%.*s", prefix, name ? name : label, size, output);
}

static void read_word(parser *state, Td__NodeDef *node) {
    bool is_control = accept(state, "^"), is_fed = accept(state, "$") && !state->function;
    char *name = read_name(state);
    if (accept(state, "=")) {
        add_attr(state, node, name, read_value(state));
    } else if (is_at_tensor(state)) {
        APPEND(state, node, input, add_tensor(state, name, is_fed));
    } else {
        APPEND(state, node, input, read_edge(state, is_control ? "^" : "", name));
    }
}

static void read_node(parser *state) {
    Td__NodeDef *node = CREATE(state, node_def);
    char *label = node->op = read_name(state);
    if (accept(state, " = ")) {
        node->op = read_name(state);
    }
    while (has_word(state)) {
        read_word(state, node);
    }
    add_node(state, node, label);
}

/* ---- Functions ---- */

static Td__FunctionSignature__Argument *read_argument(parser *state, char *name) {
    Td__FunctionSignature__Argument *argument = CREATE(state, function_signature__argument);
    accept(state, ":");
    argument->name = name;
    argument->type = td_dtype_from_name(read_name(state));
    return argument;
}

static void open_function(parser *state) {
    state->function = CREATE(state, function_def);
    Td__FunctionSignature *signature = CREATE(state, function_signature);
    state->function->signature = signature;
    signature->name = read_name(state);
    while (has_word(state) && !accept(state, "->")) {
        APPEND(state, signature, input_arg, read_argument(state, read_name(state)));
    }
    while (has_word(state)) {
        char *name = print(state, "result%zu", signature->n_output_arg);
        APPEND(state, signature, output_arg, read_argument(state, name));
    }
    APPEND(state, state->graph->library, function, state->function);
}

static void close_function(parser *state) {
    Td__NodeDef ends = TD__NODE_DEF__INIT;
    while (has_word(state)) {
        read_word(state, &ends);
    }
    for (size_t i = 0; i < ends.n_input; i++) {
        bool is_control = ends.input[i][0] == '^';
        Td__StringEntry *entry = CREATE(state, string_entry);
        entry->key = print(state, "result%zu", i);
        entry->value = ends.input[i] + is_control;
        if (is_control) {
            APPEND(state, state->function, control_ret, entry);
        } else {
            APPEND(state, state->function, ret, entry);
        }
    }
    state->function = NULL;
}

Td__GraphDef *script_parse(td_string text, td_scratch *scratch) {
    parser state = {present(td_scratch_copy(scratch, text.data, text.size)), .scratch = scratch};
    state.graph = CREATE(&state, graph_def);
    state.graph->library = CREATE(&state, function_def_library);
    while (*(state.next += strspn(state.next, " \n"))) {
        if (accept(&state, "def ")) {
            open_function(&state);
        } else if (state.function && accept(&state, "return")) {
            close_function(&state);
        } else {
            read_node(&state);
        }
    }
    return state.has_failed ? NULL : state.graph;
}

/* ---- Writing ---- */

void script_write(script *out, const char *format, ...) {
    size_t room = sizeof out->text - out->size;
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(out->text + out->size, room, format, arguments);
    va_end(arguments);
    out->size += size < room ? size : room - 1;
}

void script_write_escaped(script *out, td_string bytes) {
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned char byte = bytes.data[i];
        script_write(out, isprint(byte) && byte != '"' && byte != '\\' ? "%c" : "\\x%02x", byte);
    }
}

size_t script_unescape(td_string text, char *out_bytes) {
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        out_bytes[size++] = text.data[i];
        if (text.data[i] == '\\' && i + 3 < text.size) {
            char digits[] = {text.data[i + 2], text.data[i + 3], '\0'};
            out_bytes[size - 1] = (char)strtol(digits, NULL, 16);
            i += 3;
        }
    }
    return size;
}
