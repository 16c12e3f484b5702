#include "kernels/signature.h"

#include "proto/base/error.h"
#include "proto/base/list.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ITEMS = 16, MAX_WORDS = 16 };

/* One item of a comma-separated list, cut into words. */
typedef struct item {
    char *words[MAX_WORDS];
    int count;
    char *fallback; /* what follows the '=' */
} item;

/* The words are in `scratch`. */
static td_status split(const char *list, td_scratch *scratch, item *items, int *out_count) {
    char *text = td_scratch_string(scratch, list ? list : "");
    if (!text) {
        return td_out_of_memory();
    }
    *out_count = 0;
    for (char *rest = *text ? text : NULL; rest; items++, ++*out_count) {
        assert(*out_count < MAX_ITEMS);
        *items = (item){0};
        char *fallback = rest, *position;
        rest = strstr(rest, ", "); /* a comma alone may be in a default */
        if (rest) {
            *rest++ = '\0';
        }
        char *head = strsep(&fallback, "=");
        items->fallback = fallback ? fallback + strspn(fallback, " ") : NULL;
        for (char *word = strtok_r(head, " :|", &position); word && items->count < MAX_WORDS;
             word = strtok_r(NULL, " :|", &position)) {
            items->words[items->count++] = word;
        }
        if (items->count < 2) {
            return td_fail(TD_INTERNAL, "\"%s\" has an item with no type", list);
        }
    }
    return TD_OK;
}

static int find_word(const char *word, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (words[i] && strcmp(words[i], word) == 0) {
            return (int)i;
        }
    }
    return -1;
}

static td_dtype_set dtype_set_named(const char *word) {
    static const struct {
        const char *name;
        td_dtype_set set;
    } sets[] = {
        {"type", TD_STORED | TD_DTYPE_BIT(TD_RESOURCE)},
        {"any", TD_STORED},
        {"real", TD_REALS},
        {"floating", TD_FLOATS},
        {"integer", TD_INTEGERS},
        {"signed", TD_SIGNED},
        {"unsigned", TD_UNSIGNED},
        {"index", TD_INDICES},
        {"complex", TD_COMPLEXES},
        {"float8", TD_FLOAT8S},
    };
    for (size_t i = 0; i < TD_LENGTH(sets); i++) {
        if (strcmp(sets[i].name, word) == 0) {
            return sets[i].set;
        }
    }
    td_dtype dtype = td_dtype_from_name(word);
    return dtype ? TD_DTYPE_BIT(dtype) : 0;
}

/* Only a list of ints may have items. */
static td_status parse_default_list(td_attr_spec *spec, char *text, td_scratch *scratch) {
    td_attr *items = td_scratch_array(scratch, strlen(text) / 2, sizeof *items);
    if (!items) {
        return td_out_of_memory();
    }
    size_t count = 0;
    for (char *position, *word = strtok_r(text, "[,]", &position); word;
         word = strtok_r(NULL, "[,]", &position)) {
        items[count++] = (td_attr)TD_INT_ATTR(strtoll(word, NULL, 10));
    }
    spec->fallback = (td_attr){spec->kind, .is_list = true, .list = {items, count}};
    return TD_OK;
}

static td_attr parse_default(const td_attr_spec *spec, char *text) {
    static const td_shape unknown = {TD_UNKNOWN_SIZE};
    switch (spec->kind) {
    case TD_ATTR_BOOL:
        return (td_attr)TD_BOOL_ATTR(strcmp(text, "true") == 0);
    case TD_ATTR_INT:
        return (td_attr)TD_INT_ATTR(strtoll(text, NULL, 10));
    case TD_ATTR_FLOAT:
        return (td_attr)TD_FLOAT_ATTR(strtof(text, NULL));
    case TD_ATTR_STRING:
        if (text[1] == '\\') { /* a default needs no escapes but a lone tab or newline */
            return text[2] == 't' ? (td_attr)TD_STRING_ATTR("\t") : (td_attr)TD_STRING_ATTR("\n");
        }
        text[strlen(text) - 1] = '\0';
        return (td_attr){TD_ATTR_STRING, .text = {text + 1, strlen(text + 1)}};
    case TD_ATTR_TYPE:
        return (td_attr)TD_TYPE_ATTR(td_dtype_from_name(text));
    default:
        return (td_attr)TD_SHAPE_ATTR(&unknown);
    }
}

static td_status parse_attr(const item *source, td_scratch *scratch, td_attr_spec *spec) {
    static const char *const kinds[] = {
        [TD_ATTR_BOOL] = "bool",        [TD_ATTR_INT] = "int",     [TD_ATTR_FLOAT] = "float",
        [TD_ATTR_STRING] = "string",    [TD_ATTR_SHAPE] = "shape", [TD_ATTR_TENSOR] = "tensor",
        [TD_ATTR_FUNCTION] = "function"};
    spec->name = source->words[0];
    spec->is_list = source->count > 3 && strcmp(source->words[1], "list") == 0;
    int first = spec->is_list ? 3 : 1;
    int kind =
        first + 1 == source->count ? find_word(source->words[first], kinds, TD_LENGTH(kinds)) : -1;
    spec->kind = kind < 0 ? TD_ATTR_TYPE : (td_attr_kind)kind;
    for (int i = first; kind < 0 && i < source->count; i++) {
        td_dtype_set set = dtype_set_named(source->words[i]);
        if (!set) {
            return td_fail(TD_INTERNAL, "\"%s\" is no kind of attribute", source->words[i]);
        }
        spec->allowed |= set;
    }
    spec->has_default = source->fallback != NULL;
    if (spec->has_default && spec->is_list) {
        return parse_default_list(spec, source->fallback, scratch);
    }
    if (spec->has_default) {
        spec->fallback = parse_default(spec, source->fallback);
    }
    return TD_OK;
}

int td_signature_find_attr(const td_signature *signature, const char *name) {
    for (int i = 0; i < signature->attr_count; i++) {
        if (strcmp(signature->attrs[i].name, name) == 0) {
            return i;
        }
    }
    return TD_NO_ATTR;
}

static bool parse_qualifier(const td_signature *signature, const char *word,
                            td_parameter *parameter) {
    static const char *const uses[] = {[TD_USE_PEEK] = "peek",
                                       [TD_USE_READ] = "read",
                                       [TD_USE_UPDATE] = "update",
                                       [TD_USE_ASSIGN] = "assign"};
    static const char *const flags[] = {"host", "shape", "ref", "resource"};
    td_argument *argument = &parameter->argument;
    bool *fields[] = {&argument->is_host, &argument->is_shape_only, &argument->is_ref,
                      &argument->is_resource};
    int use = find_word(word, uses, TD_LENGTH(uses));
    int flag = find_word(word, flags, TD_LENGTH(flags));
    if (use >= 0) {
        argument->use = (uint8_t)use;
    } else if (flag >= 0) {
        *fields[flag] = true;
    } else if (strcmp(word, "*") != 0) {
        parameter->count_attr = td_signature_find_attr(signature, word);
        return parameter->count_attr != TD_NO_ATTR;
    }
    return true;
}

static td_status parse_parameters(const td_signature *signature, const char *list,
                                  td_scratch *scratch, td_parameters *parameters) {
    item items[MAX_ITEMS];
    TD_TRY(split(list, scratch, items, &parameters->count));
    parameters->items = td_scratch_array(scratch, parameters->count, sizeof *parameters->items);
    if (!parameters->items) {
        return td_out_of_memory();
    }
    for (int i = 0; i < parameters->count; i++) {
        const char *type = items[i].words[items[i].count - 1];
        td_parameter *parameter = &parameters->items[i];
        *parameter = (td_parameter){items[i].words[0],
                                    {td_dtype_from_name(type)},
                                    td_signature_find_attr(signature, type),
                                    TD_NO_ATTR};
        bool sound = parameter->argument.dtype || parameter->type_attr != TD_NO_ATTR;
        for (int word = 1; sound && word < items[i].count - 1; word++) {
            sound = parse_qualifier(signature, items[i].words[word], parameter);
        }
        if (!sound) {
            return td_fail(TD_INTERNAL, "argument \"%s\" is malformed", parameter->name);
        }
    }
    return TD_OK;
}

td_status td_signature_parse(const td_op *op, td_scratch *scratch, td_signature *out_signature) {
    td_signature signature = {op};
    item items[MAX_ITEMS];
    TD_TRY(split(op->attrs, scratch, items, &signature.attr_count));
    signature.attrs = td_scratch_array(scratch, signature.attr_count, sizeof *signature.attrs);
    if (!signature.attrs) {
        return td_out_of_memory();
    }
    for (int i = 0; i < signature.attr_count; i++) {
        TD_TRY(parse_attr(&items[i], scratch, &signature.attrs[i]));
    }
    TD_TRY(parse_parameters(&signature, op->inputs, scratch, &signature.inputs));
    TD_TRY(parse_parameters(&signature, op->outputs, scratch, &signature.outputs));
    signature.has_variables = op->flags & (TD_OP_READS_UNOPENED | TD_OP_WRITES_UNOPENED);
    signature.writes_variables = op->flags & TD_OP_WRITES_UNOPENED;
    for (int i = 0; i < signature.inputs.count; i++) {
        const td_argument *argument = &signature.inputs.items[i].argument;
        signature.has_variables |= argument->use != TD_USE_VALUE;
        signature.writes_variables |= td_argument_is_written(argument);
    }
    *out_signature = signature;
    return TD_OK;
}
