#include "client/cli/literal.h"

#include "client/cli/command.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { QUOTED_BYTES = 40 };

typedef struct literal {
    int rank;
    int64_t shape[TD_MAX_RANK];
    json_t *elements; /* in row-major order */
} literal;

td_status unexpected(const json_t *found, const char *expected) {
    char *text = found ? json_dumps(found, JSON_ENCODE_ANY | JSON_ENSURE_ASCII) : NULL;
    td_status status =
        failure(TD_INVALID_ARGUMENT, "expected %s, but found %.*s%s", expected, QUOTED_BYTES,
                text ? text : "nothing", text && strlen(text) > QUOTED_BYTES ? "..." : "");
    free(text);
    return status;
}

td_status read_dtype(const json_t *name, td_dtype *out_dtype) {
    *out_dtype = json_is_string(name) ? td_dtype_from_name(json_string_value(name)) : TD_NO_DTYPE;
    return *out_dtype != TD_NO_DTYPE ? TD_OK : unexpected(name, "a dtype such as \"float32\"");
}

bool read_real(const json_t *value, double *out_real) {
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    *out_real = strcmp(text, "NaN") == 0         ? NAN
                : strcmp(text, "Infinity") == 0  ? INFINITY
                : strcmp(text, "-Infinity") == 0 ? -INFINITY
                                                 : json_number_value(value);
    return json_is_number(value) || !isfinite(*out_real);
}

static td_status flatten(const json_t *value, int axis, literal *read) {
    if (axis == read->rank
            ? json_is_array(value)
            : !json_is_array(value) || json_array_size(value) != (size_t)read->shape[axis]) {
        return failure(TD_INVALID_ARGUMENT, "the lists at depth %d differ in length", axis + 1);
    }
    if (axis == read->rank) {
        json_array_append(read->elements, (json_t *)value);
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        TD_TRY(flatten(json_array_get(value, i), axis + 1, read));
    }
    return TD_OK;
}

static td_status read_literal(const json_t *value, literal *read) {
    for (const json_t *first = value; json_is_array(first); first = json_array_get(first, 0)) {
        if (read->rank == TD_MAX_RANK) {
            return failure(TD_INVALID_ARGUMENT, "lists are nested over %d deep", TD_MAX_RANK);
        }
        read->shape[read->rank++] = (int64_t)json_array_size(first);
    }
    return flatten(value, 0, read);
}

static td_dtype natural_dtype(const json_t *elements) {
    td_dtype dtype = json_array_size(elements) ? TD_NO_DTYPE : TD_FLOAT32;
    for (size_t i = 0; i < json_array_size(elements); i++) {
        const json_t *element = json_array_get(elements, i);
        json_int_t integer = json_integer_value(element);
        if (json_is_object(element)) {
            return TD_COMPLEX64;
        }
        if (json_is_real(element)) {
            dtype = TD_FLOAT32;
        } else if (json_is_integer(element) && dtype != TD_FLOAT32 && dtype != TD_INT64) {
            dtype = integer < INT32_MIN || integer > INT32_MAX ? TD_INT64 : TD_INT32;
        }
    }
    return dtype != TD_NO_DTYPE                          ? dtype
           : json_is_string(json_array_get(elements, 0)) ? TD_STRING
                                                         : TD_BOOL;
}

/* The dtype that elements are read in. The daemon then rounds them to their own. */
static td_dtype carrier_of(td_dtype dtype) {
    const char *name = td_dtype_name(dtype);
    return strstr(name, "int")       ? TD_INT64
           : strstr(name, "float")   ? TD_FLOAT64
           : strstr(name, "complex") ? TD_COMPLEX128
                                     : dtype;
}

static bool fits(int64_t value, td_dtype dtype) {
    int bits = 8 * (int)td_dtype_size(dtype);
    if (td_dtype_name(dtype)[0] == 'u') {
        return value >= 0 && (bits == 64 || value >> bits == 0);
    }
    return value >> (bits - 1) == 0 || value >> (bits - 1) == -1;
}

static bool read_element(const json_t *element, td_dtype dtype, void *out_element) {
    double *parts = out_element;
    switch (carrier_of(dtype)) {
    case TD_INT64:
        *(int64_t *)out_element = json_integer_value(element);
        return json_is_integer(element) && fits(json_integer_value(element), dtype);
    case TD_FLOAT64:
        return read_real(element, parts);
    case TD_COMPLEX128:
        parts[1] = 0;
        return read_real(element, parts) ||
               (read_real(json_object_get(element, "real"), &parts[0]) &&
                read_real(json_object_get(element, "imag"), &parts[1]));
    case TD_BOOL:
        *(bool *)out_element = json_is_true(element);
        return json_is_boolean(element);
    default:
        *(td_string *)out_element =
            (td_string){json_string_value(element), json_string_length(element)};
        return json_is_string(element);
    }
}

static td_status convert(td_session *session, td_input carried, td_dtype dtype,
                         td_tensor **out_tensor) {
    td_graph *graph;
    TD_TRY(td_graph_create(session, &graph));
    td_output *result = td_constant(graph, carried);
    result = carried.dtype == dtype ? result : td_cast(result, dtype);
    td_status status = td_run(graph, TD_STEP(TD_FETCHES(result)), out_tensor);
    td_graph_destroy(graph);
    return status;
}

static td_status make_tensor(td_session *session, const literal *read, td_dtype dtype,
                             td_tensor **out_tensor) {
    size_t count = json_array_size(read->elements), size = td_dtype_size(carrier_of(dtype));
    if (size == 0) {
        return failure(TD_INVALID_ARGUMENT, "a %s cannot be written out", td_dtype_name(dtype));
    }
    char *elements = allocate(count * size);
    td_status status = TD_OK;
    for (size_t i = 0; status == TD_OK && i < count; i++) {
        if (!read_element(json_array_get(read->elements, i), dtype, elements + i * size)) {
            char *expected = formatted("an element of dtype %s", td_dtype_name(dtype));
            status = unexpected(json_array_get(read->elements, i), expected);
            free(expected);
        }
    }
    if (status == TD_OK) {
        status =
            convert(session, td_input_array(carrier_of(dtype), read->rank, read->shape, elements),
                    dtype, out_tensor);
    }
    free(elements);
    return status;
}

td_status literal_tensor(td_session *session, const json_t *value, td_dtype dtype,
                         td_tensor **out_tensor) {
    if (json_object_get(value, "value")) {
        if (json_object_get(value, "dtype")) {
            TD_TRY(read_dtype(json_object_get(value, "dtype"), &dtype));
        }
        value = json_object_get(value, "value");
    }
    literal read = {.elements = json_array()};
    td_status status = read_literal(value, &read);
    if (status == TD_OK) {
        status =
            make_tensor(session, &read, dtype ? dtype : natural_dtype(read.elements), out_tensor);
    }
    json_decref(read.elements);
    return status;
}
