#include "tests/support/random_graph.h"

#include "proto/base/list.h"
#include "proto/base/shape.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One more statement never adds more nodes than this. */
enum { STATEMENT_ROOM = 26 };

typedef uint64_t node_set;
typedef unsigned variable_set;

typedef enum form { MATRIX, ROW, COLUMN, SCALAR, FACTOR, OTHER } form;

/* An input: an output of a node, a variable, or a tensor that is written in place. */
typedef struct term {
    char text[128];
    td_dtype dtype;
    form form;
    node_set nodes;       /* that it comes after */
    variable_set aliases; /* that an op reads by taking it */
} term;

typedef struct builder {
    random_graph *graph;
    unsigned *seed;
    td_dtype dtype; /* of the variables, and of most else */
    int rows, columns, depth;
    bool is_ref[RANDOM_VARIABLES];
    node_set last_write[RANDOM_VARIABLES], reads[RANDOM_VARIABLES];
    term pool[RANDOM_MOST_NODES];
    int pool_size;
} builder;

static int below(const builder *state, int bound) {
    return rand_r(state->seed) % bound;
}

#define ONE_OF(state, ...)                                                                         \
    ((const char *[]){__VA_ARGS__})[below(state, TD_LENGTH(((const char *[]){__VA_ARGS__})))]

/* ---- Terms ---- */

static term literal(td_dtype dtype, form shape, const char *text) {
    term made = {.dtype = dtype, .form = shape};
    snprintf(made.text, sizeof made.text, "%s%s", td_dtype_name(dtype), text);
    return made;
}

/* Seven elements repeat, so that no two rows or columns are alike. */
static term tensor_of(const builder *state, td_dtype dtype, form shape, const char *dims) {
    term made = {.dtype = dtype, .form = shape};
    bool is_whole = state->graph->has_products || !td_dtype_in(dtype, TD_FLOATS);
    char *end = made.text + sprintf(made.text, "%s%s<%s>{", below(state, 4) ? "$" : "",
                                    td_dtype_name(dtype), dims);
    for (int i = 0; i < 7; i++) {
        int number = dtype == TD_BOOL ? below(state, 2) : below(state, 5) - 2;
        end += sprintf(end, "%d%s%c", number, is_whole ? "" : ".3", i < 6 ? ',' : '}');
    }
    return made;
}

static term matrix_of(const builder *state, form shape, int rows, int columns) {
    char dims[32];
    snprintf(dims, sizeof dims, "%d,%d", rows, columns);
    return tensor_of(state, state->dtype, shape, dims);
}

/* Now and then its shape fits nothing. */
static term tensor(const builder *state, td_dtype dtype, form shape) {
    char dims[32] = "";
    int columns = state->columns + (below(state, 300) == 0);
    if (shape == ROW) {
        snprintf(dims, sizeof dims, "%d", columns);
    } else if (shape != SCALAR) {
        snprintf(dims, sizeof dims, "%d,%d", shape == FACTOR ? state->depth : state->rows,
                 shape == COLUMN ? 1 : columns);
    }
    return tensor_of(state, dtype, shape, dims);
}

static term variable(const builder *state, int index) {
    term made = {.dtype = state->dtype, .form = MATRIX, .aliases = 1U << index};
    snprintf(made.text, sizeof made.text, "v%d", index);
    return made;
}

/* ---- Nodes ---- */

typedef struct node {
    const char *op; /* and its attributes */
    td_dtype dtype; /* of output 0, if there is one */
    form form;
    variable_set writes;
    bool forwards; /* its output may be a ref that it was given */
} node;

static node_set must_follow(const builder *state, variable_set reads, variable_set writes) {
    node_set before = 0;
    for (int i = 0; i < RANDOM_VARIABLES; i++) {
        before |= (reads | writes) >> i & 1 ? state->last_write[i] : 0;
        before |= writes >> i & 1 ? state->reads[i] : 0;
    }
    int count = state->graph->node_count;
    return count > 0 && below(state, 12) == 0 ? before | (node_set)1 << below(state, count)
                                              : before;
}

static term add_node(builder *state, node wanted, const term *inputs, size_t count) {
    random_graph *graph = state->graph;
    int index = graph->node_count;
    assert(index < RANDOM_MOST_NODES);
    term made = {.dtype = wanted.dtype, .form = wanted.form};
    snprintf(made.text, sizeof made.text, "n%d", index);
    script_write(&graph->text, "n%d = %s", index, wanted.op);
    for (size_t i = 0; i < count; i++) {
        script_write(&graph->text, " %s", inputs[i].text);
        made.nodes |= inputs[i].nodes;
        made.aliases |= inputs[i].aliases;
    }
    node_set controls = must_follow(state, made.aliases, wanted.writes) & ~made.nodes;
    for (node_set left = controls; left; left &= left - 1) {
        script_write(&graph->text, " ^n%d", __builtin_ctzll(left));
    }
    script_write(&graph->text, "\n");
    node_set self = (node_set)1 << index;
    for (int i = 0; i < RANDOM_VARIABLES; i++) {
        state->reads[i] = wanted.writes >> i & 1  ? 0
                          : made.aliases >> i & 1 ? state->reads[i] | self
                                                  : state->reads[i];
        state->last_write[i] = wanted.writes >> i & 1 ? self : state->last_write[i];
    }
    made.nodes |= controls | self;
    made.aliases = wanted.forwards ? made.aliases : wanted.writes;
    graph->has_output[graph->node_count++] = wanted.dtype != TD_NO_DTYPE;
    return made;
}

#define ADD(state, wanted, ...)                                                                    \
    add_node(state, wanted, (const term[]){__VA_ARGS__}, TD_LENGTH(((const term[]){__VA_ARGS__})))

static node like(const char *op, term input) {
    return (node){op, input.dtype, input.form};
}

static term output(term first, int index) {
    snprintf(strchr(first.text, '\0'), sizeof ":1", ":%d", index % 2 != 0);
    return first;
}

static term keep(builder *state, term made) {
    return state->pool[state->pool_size++] = made;
}

/* Mostly a recent node, so that chains form. */
static term pick(const builder *state, td_dtype dtype, form shape) {
    for (int i = state->pool_size; i-- > 0;) {
        if (state->pool[i].dtype == dtype && state->pool[i].form == shape && below(state, 3)) {
            return state->pool[i];
        }
    }
    return tensor(state, dtype, shape);
}

/* ---- Products ---- */

/* What the gradient of BatchMatMulV2 makes of a product whose operand was broadcast. */
static term summed_product(builder *state) {
    char dims[3][48];
    snprintf(dims[0], sizeof *dims, "2,%d,%d", state->depth, state->rows);
    snprintf(dims[1], sizeof *dims, "2,%d,%d", state->depth, state->columns);
    snprintf(dims[2], sizeof *dims, "{%d,%d}", state->rows, state->columns);
    term a = tensor_of(state, state->dtype, OTHER, dims[0]);
    term b = tensor_of(state, state->dtype, OTHER, dims[1]);
    term batch = ADD(state, like("BatchMatMulV2 adj_x=true", a), a, b);
    term wanted = literal(TD_INT64, OTHER, dims[2]);
    wanted = ADD(state, like("Identity", wanted), wanted);
    term shape = ADD(state, like("Shape out_type=int64", wanted), batch);
    term axes = ADD(state, like("BroadcastGradientArgs", wanted), wanted, shape);
    term sum = ADD(state, like("Sum", batch), batch, axes);
    return ADD(state, ((node){"Reshape", state->dtype, MATRIX}), sum, wanted);
}

static term product(builder *state) {
    int kind = below(state, 8), rows = state->rows, columns = state->columns, depth = state->depth;
    if (kind == 0) {
        return summed_product(state);
    }
    if (kind == 1 && rows == columns && rows < 20) {
        term a = pick(state, state->dtype, MATRIX), b = pick(state, state->dtype, MATRIX);
        return ADD(state, like("MatMul", a), a, b);
    }
    term a =
        kind == 2 ? matrix_of(state, MATRIX, rows, depth) : matrix_of(state, MATRIX, depth, rows);
    term b =
        kind == 3 ? matrix_of(state, OTHER, columns, depth) : pick(state, state->dtype, FACTOR);
    const char *op = kind == 2   ? "MatMul"
                     : kind == 3 ? "MatMul transpose_a=true transpose_b=true"
                     : kind == 4 ? "BatchMatMulV2 adj_x=true"
                                 : "MatMul transpose_a=true";
    term made = ADD(state, like(op, a), a, b);
    if (below(state, 6) == 0) {
        ADD(state, ((node){ONE_OF(state, "Shape", "Shape out_type=int64"), TD_INT32}), made);
    }
    return below(state, 6) ? made : ADD(state, like("Identity", made), made);
}

/* ---- Statements ---- */

static term read_variable(builder *state, int index) {
    char op[64];
    snprintf(op, sizeof op, "ReadVariableOp dtype=%s", td_dtype_name(state->dtype));
    term handle = variable(state, index);
    return state->is_ref[index] ? handle : ADD(state, like(op, handle), handle);
}

static term operand(builder *state, td_dtype dtype, form shape) {
    int kind = dtype == state->dtype && shape == MATRIX ? below(state, 6) : -1;
    if (kind == 0) {
        return read_variable(state, below(state, RANDOM_VARIABLES));
    }
    if (kind > 2 && state->graph->has_products) {
        term made = product(state);
        return below(state, 8) ? made : keep(state, made);
    }
    return pick(state, dtype, shape);
}

static term zeros(builder *state) {
    char dims[32];
    snprintf(dims, sizeof dims, "{%d,%d}", state->rows, below(state, 50) ? state->columns : -1);
    if (below(state, 2)) {
        term model = operand(state, state->dtype, MATRIX);
        return ADD(state, like("ZerosLike", model), model);
    }
    term sizes = literal(TD_INT32, OTHER, dims);
    memmove(sizes.text + 1, sizes.text, sizeof sizes.text - 1);
    sizes.text[0] = '$'; /* or a small one would be folded */
    return ADD(state, ((node){"Fill", state->dtype, MATRIX}), sizes,
               literal(state->dtype, SCALAR, below(state, 8) ? "{0}" : "{1}"));
}

static void add_write(builder *state) {
    static const char *const ops[][2] = {{"AssignVariableOp", "Assign"},
                                         {"AssignVariableOp", "Assign"},
                                         {"AssignAddVariableOp", "AssignAdd"},
                                         {"AssignAddVariableOp", "AssignAdd"},
                                         {"AssignAddVariableOp", "AssignAdd"},
                                         {"AssignSubVariableOp", "AssignSub"},
                                         {"ResourceApplyGradientDescent", "ApplyGradientDescent"},
                                         {"ResourceApplyMomentum", "ApplyMomentum"}};
    enum { CLEAR = 0, DESCENT = 6, MOMENTUM = 7 };
    int kind = below(state, td_dtype_in(state->dtype, TD_FLOATS) ? TD_LENGTH(ops) : DESCENT);
    int index = below(state, RANDOM_VARIABLES), next = (index + 1) % RANDOM_VARIABLES;
    bool is_ref = state->is_ref[index];
    kind = kind == MOMENTUM && state->is_ref[next] != is_ref ? DESCENT : kind;
    node write = {ops[kind][is_ref], is_ref ? state->dtype : TD_NO_DTYPE, MATRIX,
                  1U << index | (kind == MOMENTUM ? 1U << next : 0)};
    term target = variable(state, index), one = literal(state->dtype, SCALAR, "{1}");
    term value = kind == CLEAR ? zeros(state)
                 : kind >= DESCENT && below(state, 2)
                     ? read_variable(state, below(state, RANDOM_VARIABLES))
                     : operand(state, state->dtype, MATRIX);
    term made = kind == MOMENTUM ? ADD(state, write, target, variable(state, next), one, value, one)
                : kind == DESCENT ? ADD(state, write, target, one, value)
                                  : ADD(state, write, target, value);
    if (is_ref && below(state, 3) == 0) {
        keep(state, made);
    }
}

static term add_branch(builder *state, term x) {
    term value = ADD(state, like("Mul", x), x, literal(x.dtype, SCALAR, "{1}"));
    term fork = ADD(state, like("Switch", x), value, tensor(state, TD_BOOL, SCALAR));
    state->graph->has_output[state->graph->node_count - 1] = false;
    term left = ADD(state, like("Neg", x), fork);
    term right = ADD(state, like("AddV2", x), output(fork, 1), value);
    for (int i = 1; i <= 2 && below(state, 20); i++) { /* one of the two is dead */
        state->graph->has_output[state->graph->node_count - i] = false;
    }
    return ADD(state, like("Merge", x), left, right);
}

static term add_unary(builder *state, term x) {
    bool is_smooth = td_dtype_in(x.dtype, TD_FLOATS) && below(state, 2) &&
                     (!state->graph->has_products || below(state, 8) == 0);
    const char *op = is_smooth ? ONE_OF(state, "Tanh", "Sigmoid", "Elu", "LeakyRelu", "Sin",
                                        "Softplus", "Log", "Round", "CheckNumerics message=\"\"")
                               : ONE_OF(state, "Neg", "Abs", "Relu", "Relu", "Relu6", "Sign",
                                        "Square", "Identity");
    return ADD(state, ((node){op, x.dtype, x.form, .forwards = strcmp(op, "Identity") == 0}), x);
}

static term add_binary(builder *state, term x) {
    term y = operand(state, x.dtype,
                     x.form == MATRIX && below(state, 2) ? (form)below(state, 4) : x.form);
    const char *op = below(state, 2) ? ONE_OF(state, "AddV2", "Add")
                     : below(state, 30) == 0
                         ? "FloorDiv"
                         : ONE_OF(state, "Sub", "Mul", "Maximum", "SquaredDifference", "Less");
    bool is_smooth = td_dtype_in(x.dtype, TD_FLOATS) && !state->graph->has_products;
    node wanted =
        like(is_smooth && below(state, 6) == 0 ? ONE_OF(state, "RealDiv", "Xdivy") : op, x);
    wanted.dtype = strcmp(wanted.op, "Less") == 0 ? TD_BOOL : x.dtype;
    return below(state, 2) ? ADD(state, wanted, x, y) : ADD(state, wanted, y, x);
}

static term add_cast(builder *state, term x) {
    static const td_dtype dtypes[] = {TD_FLOAT16, TD_FLOAT32, TD_FLOAT64, TD_UINT8, TD_INT32};
    td_dtype dtype =
        x.dtype != state->dtype ? state->dtype : dtypes[below(state, TD_LENGTH(dtypes))];
    char op[32];
    snprintf(op, sizeof op, "Cast DstT=%s", td_dtype_name(dtype));
    return ADD(state, ((node){op, dtype, x.form}), x);
}

static term add_logic(builder *state, term x) {
    term other = pick(state, TD_BOOL, x.form), yes = pick(state, state->dtype, x.form);
    term no = pick(state, state->dtype, SCALAR);
    switch (below(state, 4)) {
    case 0:
        return ADD(state, like("LogicalNot", x), x);
    case 1:
        return ADD(state, like(ONE_OF(state, "LogicalAnd", "LogicalOr", "NotEqual"), x), x, other);
    case 2:
        return ADD(state, like("SelectV2", yes), x, yes, no);
    default:
        return add_cast(state, x);
    }
}

static term add_select(builder *state, term x) {
    char rows[16];
    snprintf(rows, sizeof rows, "%d", state->rows);
    term condition = tensor_of(state, TD_BOOL, OTHER, x.form == MATRIX ? rows : "");
    term other = pick(state, x.dtype, x.form);
    return ADD(state, like("Select", x), ADD(state, like("LogicalNot", condition), condition),
               other, x);
}

static term add_sum(builder *state, term x) {
    if (x.form == MATRIX && below(state, 2)) {
        return ADD(state, like("BiasAdd", x), x, pick(state, x.dtype, ROW));
    }
    term terms[9] = {x, operand(state, x.dtype, x.form)};
    size_t count = below(state, 2) ? 2 : 1 + below(state, TD_LENGTH(terms));
    for (size_t i = 2; i < count; i++) {
        terms[i] = pick(state, x.dtype, x.form);
    }
    return add_node(state, like("AddN", x), terms, count);
}

static void add_statement(builder *state) {
    static term (*const statements[])(builder *, term) = {
        add_unary,  add_unary, add_unary, add_binary, add_binary, add_binary,
        add_binary, add_sum,   add_sum,   add_cast,   add_select, add_branch};
    if (below(state, state->graph->has_products ? 2 : 5) == 0) {
        add_write(state);
        return;
    }
    term x =
        state->pool_size > 0 && below(state, 2)
            ? state->pool[state->pool_size - 1]
            : operand(state, state->dtype, below(state, 4) ? MATRIX : (form)below(state, OTHER));
    keep(state, x.dtype == TD_BOOL ? add_logic(state, x)
                                   : statements[below(state, TD_LENGTH(statements))](state, x));
}

/* ---- The graph ---- */

/* Tiny tensors have a shortcut, larger ones take several blocks, and writes to a variable wait only
 * from 128 KiB. */
static void choose_sizes(builder *state) {
    static const td_dtype dtypes[] = {TD_FLOAT32, TD_FLOAT32, TD_FLOAT64, TD_INT32, TD_FLOAT16};
    static const int sizes[][2] = {{1, 1}, {3, 5}, {4, 4}, {4, 4}, {0, 3}, {17, 17}, {67, 19}};
    bool has_products = state->graph->has_products;
    bool is_large = below(state, has_products ? 5 : 40) == 0;
    int size = below(state, TD_LENGTH(sizes));
    state->dtype = dtypes[below(state, TD_LENGTH(dtypes) - has_products)];
    state->rows = is_large ? 181 : sizes[size][0];
    state->columns = is_large ? 187 : sizes[size][1];
    state->depth = below(state, 11);
}

static void add_variables(builder *state) {
    script *text = &state->graph->text;
    const char *dtype = td_dtype_name(state->dtype);
    for (int i = 0; i < RANDOM_VARIABLES; i++) {
        state->is_ref[i] = i > 0 && below(state, 4) ? state->is_ref[0] : below(state, 2);
        script_write(text, "v%d = %s dtype=%s shape=<%d,%d>\n", i,
                     state->is_ref[i] ? "VariableV2" : "VarHandleOp", dtype, state->rows,
                     state->columns);
    }
    for (int i = 0; i < RANDOM_VARIABLES; i++) {
        script_write(text, "start%d = %s v%d %s\nvalue%d = %s v%d dtype=%s\n", i,
                     state->is_ref[i] ? "Assign" : "AssignVariableOp", i,
                     matrix_of(state, MATRIX, state->rows, state->columns).text, i,
                     state->is_ref[i] ? "Identity" : "ReadVariableOp", i, dtype);
    }
}

void random_graph_init(random_graph *graph, unsigned *seed) {
    *graph = (random_graph){.has_products = rand_r(seed) % 2};
    builder state = {graph, seed};
    choose_sizes(&state);
    add_variables(&state);
    for (int left = 2 + below(&state, 24);
         left > 0 && graph->node_count < RANDOM_MOST_NODES - STATEMENT_ROOM; left--) {
        add_statement(&state);
    }
}
