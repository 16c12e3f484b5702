/* The attributes of a node, as plain C. They borrow what they point to from the graph. */
#pragma once

#include "handles/value.h"

typedef enum td_attr_kind {
    TD_ATTR_NONE, /* an empty list, which fits a list of any kind */
    TD_ATTR_BOOL,
    TD_ATTR_INT,
    TD_ATTR_FLOAT,
    TD_ATTR_STRING,
    TD_ATTR_TYPE,
    TD_ATTR_SHAPE,
    TD_ATTR_TENSOR,
    TD_ATTR_FUNCTION,
} td_attr_kind;

typedef struct td_attr {
    td_attr_kind kind;
    bool is_list;
    union {
        bool flag;
        int64_t integer;
        float real;
        td_string text; /* also terminated */
        td_dtype dtype;
        const td_shape *shape; /* a pattern: it may hold TD_UNKNOWN_SIZE */
        const td_value *tensor;
        struct td_function *function; /* see function.h */
        struct {
            const struct td_attr *items;
            size_t count;
        } list;
    };
} td_attr;

typedef struct td_named_attr {
    const char *name;
    td_attr value;
} td_named_attr;

typedef struct td_attrs {
    const td_named_attr *items;
    size_t count;
} td_attrs;

/* TD_ATTRS({"axis", TD_INT_ATTR(1)}, {"keep_dims", TD_BOOL_ATTR(true)}) */
#define TD_ATTRS(...)                                                                              \
    ((td_attrs){(const td_named_attr[]){__VA_ARGS__},                                              \
                sizeof((const td_named_attr[]){__VA_ARGS__}) / sizeof(td_named_attr)})
#define TD_NO_ATTRS ((td_attrs){0})
/* clang-format off */
#define TD_BOOL_ATTR(value) {TD_ATTR_BOOL, .flag = (value)}
#define TD_INT_ATTR(value) {TD_ATTR_INT, .integer = (value)}
#define TD_FLOAT_ATTR(value) {TD_ATTR_FLOAT, .real = (value)}
#define TD_STRING_ATTR(literal) {TD_ATTR_STRING, .text = {literal, sizeof(literal) - 1}}
#define TD_TYPE_ATTR(value) {TD_ATTR_TYPE, .dtype = (value)}
#define TD_SHAPE_ATTR(pointer) {TD_ATTR_SHAPE, .shape = (pointer)}
/* clang-format on */
