#include "tests/fuzz/script_mutator.h"

#include "proto/base/list.h"
#include "tests/fuzz/fuzzer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TOKENS = 4096, MOST_STRING_GROWTH = 64 };

typedef enum kind {
    LINE,
    OP,
    LABEL,
    WORD, /* all of an input or an attribute */
    EDGE,
    FED, /* the dollar sign of a placeholder, or the empty place for one */
    DTYPE,
    SHAPE,
    DIM,
    ELEMENTS,
    NUMBER,
    STRING, /* within its quotes */
    FLAG,
} kind;

typedef struct token {
    kind kind;
    td_string text;
} token;

typedef struct mutator {
    const td_registry *registry;
    char *const *samples;
    unsigned seed;
    td_string source;
    token tokens[MOST_TOKENS];
    size_t token_count;
    script piece; /* what replaces a token */
} mutator;

/* ---- Tokens, which overlap ---- */

static void note(mutator *state, kind found, const char *begin, const char *end) {
    if (state->token_count < MOST_TOKENS) {
        state->tokens[state->token_count++] = (token){found, {begin, (size_t)(end - begin)}};
    }
}

/* The first of these characters that is outside quotes, or the end of the line. */
static const char *find(const char *at, const char *stops) {
    for (bool is_quoted = false; *at && *at != '\n' && (is_quoted || !strchr(stops, *at)); at++) {
        is_quoted ^= *at == '"';
    }
    return at;
}

static void note_name(mutator *state, const char *word, const char *begin, const char *end) {
    char name[16] = "";
    memcpy(name, begin, end - begin < (ptrdiff_t)sizeof name ? end - begin : 0);
    if (strcmp(name, "true") == 0 || strcmp(name, "false") == 0) {
        note(state, FLAG, begin, end);
    } else if (td_dtype_from_name(name) && (*end == '<' || *end == '{' || begin > word + 1)) {
        note(state, DTYPE, begin, end);
        if (begin == word || (begin == word + 1 && *word == '$')) {
            note(state, FED, word, begin);
        }
    } else if (*end != '=' && begin <= word + 1) {
        note(state, EDGE, begin, end);
    }
}

static void scan_word(mutator *state, const char *word, const char *end) {
    note(state, WORD, word, end);
    const char *shape_end = word;
    for (const char *at = word, *next; at < end; at = next) {
        next = find(at, "<>{}[],=$^@: ");
        if (*at == '"') {
            note(state, STRING, at + 1, at + 1 + strcspn(at + 1, "\"\n"));
        } else if (isalpha((unsigned char)*at)) {
            note_name(state, word, at, next);
        } else if (next > at) {
            note(state, at < shape_end ? DIM : NUMBER, at, next);
        } else if (*next++ == '<') {
            note(state, SHAPE, at + 1, shape_end = find(at, "> "));
        } else if (*at == '{' || *at == '[') {
            note(state, ELEMENTS, at + 1, find(at, "}] "));
        }
    }
}

static void scan_line(mutator *state, const char *line) {
    const char *end = find(line, " ");
    if (strncmp(end, " = ", 3) == 0) {
        note(state, LABEL, line, end);
        end = find(line = end + 3, " ");
    }
    note(state, OP, line, end);
    while (*end == ' ') {
        const char *word = end + 1;
        scan_word(state, word, end = find(word, " "));
    }
}

static void scan(mutator *state) {
    for (const char *line = state->source.data, *end; *line; line = end + (*end == '\n')) {
        note(state, LINE, line, end = find(line, ""));
        scan_line(state, line);
    }
}

/* ---- Choices ---- */

static size_t below(mutator *state, size_t bound) {
    return bound ? (size_t)rand_r(&state->seed) % bound : 0;
}

/* NULL if the script has none. */
static const token *pick(mutator *state, kind wanted) {
    const token *picked = NULL;
    for (size_t i = 0, seen = 0; i < state->token_count; i++) {
        if (state->tokens[i].kind == wanted && below(state, ++seen) == 0) {
            picked = &state->tokens[i];
        }
    }
    return picked;
}

static void copy(mutator *state, td_string text) {
    script_write(&state->piece, "%.*s", (int)text.size, text.data);
}

static void copy_any(mutator *state, kind wanted) {
    const token *other = pick(state, wanted);
    copy(state, other ? other->text : (td_string){"x", 1});
}

/* `choices` ends each with a bar. */
static void write_one_of(mutator *state, const char *choices) {
    const char *at = choices;
    size_t count = 0;
    for (const char *bar = choices; (bar = strchr(bar, '|')); bar++) {
        count++;
    }
    for (size_t skipped = below(state, count); skipped > 0; skipped--) {
        at = strchr(at, '|') + 1;
    }
    copy(state, (td_string){at, strcspn(at, "|")});
}

#define SMALL "0|0|1|1|2|3|4|5|"
#define MEDIUM "7|8|12|13|16|17|33|64|65|127|128|255|256|300|1025|32768|65536|"
#define HUGE "16777217|1073741824|2147483647|2147483648|4294967296|1099511627776|36028797018963968|"
#define EXTREME                                                                                    \
    "-1|-1|-2|-3|-128|-32768|-2147483647|-2147483648|4611686018427387904|9223372036854775807|"     \
    "-9223372036854775807|-9223372036854775808|"
#define REAL "0.5|-0.0|1e-40|1e-7|3e38|-3e38|1e300|+inf|-inf|+nan|"
#define WORDS                                                                                      \
    "|a|b|a/b|..|*|?|[a-|%s|%|\\x00|\\xff|\\xf0\\x9f|,|1|-1|1e999|0x10|nan|SAME|VALID|EXPLICIT|"   \
    "NHWC|NCHW|NDHWC|NCDHW|REFLECT|SYMMETRIC|MEAN|SUM|GZIP|ZLIB|BYTE|UTF8_CHAR|utf-8|IGNORE|"      \
    "ERROR|ROW_SPLITS|VALUE_ROWIDS|FIRST_DIM_SIZE|INTEGER_FAST|rgb|grayscale|a-b|b-a|"             \
    "intersection|Relu|Tanh|...a,...a->...|aa->a|abc,acd->abd|a,b->ab|4 3 1,2:-|2 3 -:1,1|"        \
    "(a*)*b|(a{99}){99}|((a{999}){999}){999}|"

static void write_dim(mutator *state) {
    write_one_of(state, below(state, 3) ? SMALL : below(state, 2) ? MEDIUM : HUGE);
}

static void write_number(mutator *state) {
    static const char *const groups[] = {SMALL, SMALL, MEDIUM, HUGE, EXTREME, EXTREME, REAL};
    write_one_of(state, groups[below(state, TD_LENGTH(groups))]);
}

static void write_dtype(mutator *state) {
    write_one_of(state, "float32|float64|float16|bfloat16|int32|int64|int64|int8|int16|uint8|"
                        "uint16|uint32|uint64|bool|string|string|complex64|complex128|"
                        "float8_e5m2|float8_e4m3fn|resource|");
}

static void write_list(mutator *state, size_t count, void (*write_item)(mutator *)) {
    for (size_t i = 0; i < count; i++) {
        script_write(&state->piece, i ? "," : "");
        write_item(state);
    }
}

static void write_dims(mutator *state) {
    if (below(state, 3) == 0) {
        write_one_of(state, "||0|*|?|?,3|1,1,1,1,1,1,1,1,1,1,2,3|1,2,1,2,1,2,1,2,1,2,1,1|"
                            "1,1,1,1,1,1,1,1,1,1,1,1,1|0,1099511627776|1099511627776,0|"
                            "1099511627776,0,3|2,1073741824,0,1048576|0,1048576,1048576,3|");
    } else {
        write_list(state, 1 + below(state, 5), write_dim);
    }
}

/* ---- What can replace a token ---- */

static void change_dim(mutator *state, td_string old) {
    (void)old;
    write_dim(state);
}

static void change_number(mutator *state, td_string old) {
    (void)old;
    write_number(state);
}

static void change_dtype(mutator *state, td_string old) {
    (void)old;
    write_dtype(state);
}

/* No elements, but a vast number of rows or columns of them. */
static void hollow_shape(mutator *state, td_string old) {
    size_t rank = 1;
    for (size_t i = 0; i < old.size; i++) {
        rank += old.data[i] == ',';
    }
    size_t empty = below(state, rank), vast = below(state, rank);
    const char *at = old.data;
    for (size_t axis = 0; axis < rank; axis++, at = find(at, ",> ") + 1) {
        script_write(&state->piece, axis ? "," : "");
        if (axis == empty || axis == vast) {
            write_one_of(state, axis == empty ? "0|" : HUGE);
        } else {
            copy(state, (td_string){at, (size_t)(find(at, ",> ") - at)});
        }
    }
}

static void change_shape(mutator *state, td_string old) {
    if (below(state, 3) > 0) {
        write_dims(state);
        return;
    }
    write_one_of(state, "1,|2,|0,|1,1,1,1,1,1,1,1,1,1,|");
    copy(state, old);
}

static void change_elements(mutator *state, td_string old) {
    if (old.size > 0 && below(state, 2)) {
        copy(state, old);
        script_write(&state->piece, ",");
        copy(state, (td_string){old.data, (size_t)(find(old.data, ",}] ") - old.data)});
    } else {
        write_list(state, below(state, 5), write_number);
    }
}

/* The same, for a tensor that may have listed none. */
static void give_elements(mutator *state, td_string old) {
    copy(state, (td_string){old.data, (size_t)(find(old.data, "{ ") - old.data)});
    if (memchr(old.data, '<', old.size) && !memchr(old.data, '=', old.size)) {
        script_write(&state->piece, "{");
        write_list(state, 1 + below(state, 4), write_number);
        script_write(&state->piece, "}");
    }
}

static void change_string(mutator *state, td_string old) {
    if (below(state, 4) == 0) {
        write_one_of(state, WORDS);
        return;
    }
    char bytes[sizeof state->piece.text + MOST_STRING_GROWTH];
    size_t size = script_unescape(old, bytes);
    size = LLVMFuzzerMutate((uint8_t *)bytes, size, size + MOST_STRING_GROWTH);
    script_write_escaped(&state->piece, (td_string){bytes, size});
}

static void flip(mutator *state, td_string old) {
    script_write(&state->piece, *old.data == 't' ? "false" : "true");
}

static void toggle_feed(mutator *state, td_string old) {
    script_write(&state->piece, old.size ? "" : "$");
}

static void drop(mutator *state, td_string old) {
    (void)state, (void)old;
}

static void repeat(mutator *state, td_string old) {
    copy(state, old);
    script_write(&state->piece, old.data[old.size] == '\n' && below(state, 2) ? "\n" : " ");
    copy(state, old);
}

static void rewire(mutator *state, td_string old) {
    (void)old;
    copy_any(state, LABEL);
    write_one_of(state, "|||||:1|:2|");
}

static void add_control(mutator *state, td_string old) {
    copy(state, old);
    script_write(&state->piece, " ^");
    copy_any(state, LABEL);
}

/* A client may feed any node, and a node with an unknown op may be fed anything. */
static void add_feed(mutator *state, td_string old) {
    copy(state, below(state, 2) ? old : (td_string){"Unknown", strlen("Unknown")});
    script_write(&state->piece, " " SCRIPT_FEED_ATTR "=");
    write_one_of(state, "float32<2,3>|string<>|string<2>|int32<>|bool<>|");
}

/* Mostly to a neighbour in the registry, which takes much the same. */
static void change_op(mutator *state, td_string old) {
    size_t count = state->registry->count, index = below(state, count);
    for (size_t i = below(state, 4) ? 0 : count; i < count; i++) {
        const char *name = td_registry_at(state->registry, i)->op->name;
        if (strlen(name) == old.size && memcmp(name, old.data, old.size) == 0) {
            index = (i + count - 8 + below(state, 17)) % count;
        }
    }
    script_write(&state->piece, "%s", td_registry_at(state->registry, index)->op->name);
}

static void write_attr_item(mutator *state, td_attr_kind wanted) {
    if (wanted == TD_ATTR_TYPE) {
        write_dtype(state);
    } else if (wanted == TD_ATTR_SHAPE || wanted == TD_ATTR_STRING) {
        script_write(&state->piece, wanted == TD_ATTR_SHAPE ? "<" : "\"");
        wanted == TD_ATTR_SHAPE ? write_dims(state) : write_one_of(state, WORDS);
        script_write(&state->piece, wanted == TD_ATTR_SHAPE ? ">" : "\"");
    } else {
        write_one_of(state, wanted == TD_ATTR_BOOL    ? "true|false|"
                            : wanted == TD_ATTR_FLOAT ? REAL
                            : below(state, 2)         ? SMALL
                                                      : MEDIUM HUGE EXTREME);
    }
}

/* Any that the line's op declares. The last of two with one name counts. */
static void add_attr(mutator *state, td_string line) {
    const char *begin = memmem(line.data, line.size, " = ", 3);
    begin = begin ? begin + 3 : line.data;
    char name[64] = "";
    memcpy(name, begin, strcspn(begin, " \n") % sizeof name);
    const td_signature *signature = td_registry_find(state->registry, name);
    copy(state, line);
    if (!signature || signature->attr_count == 0) {
        return;
    }
    const td_attr_spec *spec = &signature->attrs[below(state, signature->attr_count)];
    script_write(&state->piece, " %s=%s", spec->name, spec->is_list ? "[" : "");
    for (size_t i = 0, count = spec->is_list ? below(state, 3) << below(state, 3) : 1; i < count;
         i++) {
        script_write(&state->piece, i ? "," : "");
        write_attr_item(state, spec->kind);
    }
    script_write(&state->piece, spec->is_list ? "]" : "");
}

/* Another op's script, whose own op may take an earlier node as its first input. */
static void add_sample(mutator *state, td_string line) {
    const char *sample = state->samples[below(state, state->registry->count)];
    const char *own = strstr(sample, "x = "), *input = own ? find(own + 4, " ") : "";
    copy(state, line);
    script_write(&state->piece, "\n");
    if (*input == ' ' && below(state, 4)) {
        copy(state, (td_string){sample, (size_t)(input + 1 - sample)});
        copy_any(state, LABEL);
        sample = find(input + 1, " ");
    }
    script_write(&state->piece, "%s", sample);
}

/* ---- One change ---- */

static const struct change {
    kind kind;
    void (*write)(mutator *state, td_string old);
    int weight;
    bool may_spread; /* to every token like it, which keeps a node's inputs in agreement */
} changes[] = {
    {DIM, change_dim, 10, true},
    {SHAPE, change_shape, 5, true},
    {SHAPE, hollow_shape, 5, true},
    {NUMBER, change_number, 10, true},
    {DTYPE, change_dtype, 7, true},
    {ELEMENTS, change_elements, 3},
    {WORD, give_elements, 4},
    {STRING, change_string, 12},
    {FLAG, flip, 1},
    {FED, toggle_feed, 1},
    {LINE, add_attr, 8},
    {LINE, add_sample, 3},
    {LINE, add_control, 1},
    {LINE, drop, 1},
    {LINE, repeat, 1},
    {WORD, drop, 1},
    {WORD, repeat, 1},
    {WORD, rewire, 1},
    {EDGE, rewire, 2},
    {OP, change_op, 3},
    {OP, add_feed, 2},
};

static const struct change *choose_change(mutator *state) {
    for (;;) {
        const struct change *change = &changes[below(state, TD_LENGTH(changes))];
        if ((int)below(state, 12) < change->weight && pick(state, change->kind)) {
            return change;
        }
    }
}

/* A shape is also given as numbers, so a change to a size spreads to those. */
static bool is_like(const token *a, const token *b) {
    return (a->kind == b->kind || (a->kind == NUMBER && b->kind == DIM)) &&
           a->text.size == b->text.size && memcmp(a->text.data, b->text.data, a->text.size) == 0;
}

void script_mutate(script *target, const td_registry *registry, char *const *samples,
                   unsigned seed) {
    static mutator state;
    static script result;
    state.registry = registry, state.samples = samples, state.seed = seed;
    state.source = script_text(target);
    state.token_count = state.piece.size = result.size = 0;
    scan(&state);
    if (state.token_count == 0) {
        target->size = 0;
        script_write(target, "%s", samples[below(&state, registry->count)]);
        return;
    }
    const struct change *change = choose_change(&state);
    const token *chosen = pick(&state, change->kind);
    change->write(&state, chosen->text);
    bool spreads = change->may_spread && below(&state, 3) > 0;
    const char *done = target->text;
    for (const token *next = state.tokens; next < state.tokens + state.token_count; next++) {
        if (next->text.data >= done && (next == chosen || (spreads && is_like(next, chosen)))) {
            script_write(&result, "%.*s%.*s", (int)(next->text.data - done), done,
                         (int)state.piece.size, state.piece.text);
            done = next->text.data + next->text.size;
        }
    }
    script_write(&result, "%s", done);
    *target = result;
}
