#include "kernels/binding.h"

#include "kernels/string_compare.h"
#include "proto/base/error.h"

#include <inttypes.h>

typedef struct binder {
    const td_signature *signature;
    td_attr *attrs;
    td_scratch *scratch;
} binder;

static bool is_set(const td_attr *attr) {
    return attr->kind != TD_ATTR_NONE;
}

static td_status take_given(binder *state, td_attrs given) {
    static const char *const kinds[] = {
        [TD_ATTR_BOOL] = "bool",     [TD_ATTR_INT] = "int",          [TD_ATTR_FLOAT] = "float",
        [TD_ATTR_STRING] = "string", [TD_ATTR_TYPE] = "dtype",       [TD_ATTR_SHAPE] = "shape",
        [TD_ATTR_TENSOR] = "tensor", [TD_ATTR_FUNCTION] = "function"};
    for (size_t i = 0; i < given.count; i++) {
        int index = td_signature_find_attr(state->signature, given.items[i].name);
        if (index == TD_NO_ATTR) {
            continue;
        }
        const td_attr_spec *spec = &state->signature->attrs[index];
        td_attr attr = given.items[i].value;
        if (attr.is_list != spec->is_list || (is_set(&attr) && attr.kind != spec->kind)) {
            return td_invalid("attribute \"%s\" must be of kind %s%s", spec->name,
                              spec->is_list ? "list of " : "", kinds[spec->kind]);
        }
        attr.kind = spec->kind;
        state->attrs[index] = attr;
    }
    return TD_OK;
}

/* The attribute that says how long a parameter's list is, or TD_NO_ATTR for a single argument. */
static int length_attr(const binder *state, const td_parameter *parameter) {
    int type = parameter->type_attr;
    return type != TD_NO_ATTR && state->signature->attrs[type].is_list ? type
                                                                       : parameter->count_attr;
}

static int64_t length_of(const binder *state, const td_parameter *parameter) {
    int index = length_attr(state, parameter);
    if (index == TD_NO_ATTR) {
        return 1;
    }
    const td_attr *attr = &state->attrs[index];
    return attr->is_list ? (int64_t)attr->list.count : attr->integer;
}

static td_status count_arguments(const binder *state, td_parameters parameters, int *out_count) {
    *out_count = 0;
    for (int i = 0; i < parameters.count; i++) {
        int64_t length = length_of(state, &parameters.items[i]);
        if (length < 0 || length > TD_MAX_ARGUMENTS - *out_count) {
            return td_invalid("\"%s\" cannot have %" PRId64 " elements: the limit is %d",
                              parameters.items[i].name, length, TD_MAX_ARGUMENTS);
        }
        *out_count += (int)length;
    }
    return TD_OK;
}

/* Gives the inputs that the rest leave over to the lists whose length was not given. */
static td_status infer_length(binder *state, size_t source_count) {
    td_parameters inputs = state->signature->inputs;
    int known, open = TD_NO_ATTR, sharers = 0;
    TD_TRY(count_arguments(state, inputs, &known));
    for (int i = 0; i < inputs.count; i++) {
        int index = length_attr(state, &inputs.items[i]);
        if (index != TD_NO_ATTR && !is_set(&state->attrs[index]) && (!sharers || index == open)) {
            open = index;
            sharers++;
        }
    }
    if (sharers == 0 || source_count < (size_t)known) {
        return TD_OK;
    }
    size_t length = (source_count - known) / sharers;
    if (!state->signature->attrs[open].is_list) {
        state->attrs[open] = (td_attr)TD_INT_ATTR((int64_t)length);
        return TD_OK;
    }
    const td_attr *items = td_scratch_array(state->scratch, length, sizeof *items);
    state->attrs[open] = (td_attr){TD_ATTR_TYPE, .is_list = true, .list = {items, length}};
    return items ? TD_OK : td_out_of_memory();
}

/* Where the dtype of a parameter's `element` is kept; NULL if the declaration fixes it. */
static td_attr *type_of(const binder *state, const td_parameter *parameter, int64_t element) {
    if (parameter->type_attr == TD_NO_ATTR) {
        return NULL;
    }
    td_attr *attr = &state->attrs[parameter->type_attr];
    return attr->is_list ? (td_attr *)&attr->list.items[element] : attr;
}

static td_status match(const td_parameter *parameter, td_attr *type, const td_argument *source) {
    const td_argument *wanted = &parameter->argument;
    td_dtype offered = td_argument_dtype(source);
    if (offered == TD_NO_DTYPE) {
        return TD_OK;
    }
    if (wanted->is_ref ? !source->is_ref : wanted->is_resource && offered != TD_RESOURCE) {
        return td_invalid("input \"%s\" must be a %s variable", parameter->name,
                          wanted->is_ref ? "ref" : "resource");
    }
    if (wanted->is_resource) {
        if (!source->is_resource) {
            return TD_OK; /* what it holds is checked when it runs */
        }
        offered = source->dtype;
    }
    if (type && !is_set(type)) {
        *type = (td_attr)TD_TYPE_ATTR(offered);
    }
    td_dtype expected = type ? type->dtype : wanted->dtype;
    if (offered != expected) {
        return td_invalid("input \"%s\" is %s, but must be %s", parameter->name,
                          td_dtype_name(offered), td_dtype_name(expected));
    }
    return TD_OK;
}

static td_status match_all(const binder *state, const td_argument *sources) {
    td_parameters inputs = state->signature->inputs;
    for (const td_parameter *input = inputs.items; input < inputs.items + inputs.count; input++) {
        int64_t length = length_of(state, input);
        if (length == 0 && input->count_attr != TD_NO_ATTR) {
            return td_invalid("input \"%s\" needs at least one tensor", input->name);
        }
        for (int64_t element = 0; element < length; element++) {
            TD_TRY(match(input, type_of(state, input, element), sources++));
        }
    }
    return TD_OK;
}

static td_status complete(const td_attr_spec *spec, td_attr *attr) {
    if (!is_set(attr)) {
        if (!spec->has_default) {
            return td_invalid("attribute \"%s\" is missing", spec->name);
        }
        *attr = spec->fallback;
    }
    size_t count = spec->kind != TD_ATTR_TYPE ? 0 : attr->is_list ? attr->list.count : 1;
    for (size_t i = 0; i < count; i++) {
        td_dtype dtype = attr->is_list ? attr->list.items[i].dtype : attr->dtype;
        if (!td_dtype_in(dtype, spec->allowed)) {
            return td_invalid("dtype %s is not supported for \"%s\"", td_dtype_name(dtype),
                              spec->name);
        }
    }
    return TD_OK;
}

static td_status flatten(const binder *state, td_parameters parameters, td_argument **out_arguments,
                         int *out_count) {
    TD_TRY(count_arguments(state, parameters, out_count));
    td_argument *argument = td_scratch_array(state->scratch, *out_count, sizeof *argument);
    if (!argument) {
        return td_out_of_memory();
    }
    *out_arguments = argument;
    for (int i = 0; i < parameters.count; i++) {
        const td_parameter *parameter = &parameters.items[i];
        for (int64_t element = 0; element < length_of(state, parameter); element++, argument++) {
            const td_attr *type = type_of(state, parameter, element);
            *argument = parameter->argument;
            argument->dtype = type ? type->dtype : argument->dtype;
        }
    }
    return TD_OK;
}

td_status td_bind(const td_signature *signature, td_attrs given, const td_argument *sources,
                  size_t source_count, td_scratch *scratch, td_binding *out_binding) {
    binder state = {signature, td_scratch_array(scratch, signature->attr_count, sizeof(td_attr)),
                    scratch};
    if (!state.attrs) {
        return td_out_of_memory();
    }
    td_binding binding = {signature, state.attrs};
    TD_TRY(take_given(&state, given));
    TD_TRY(infer_length(&state, source_count));
    TD_TRY(count_arguments(&state, signature->inputs, &binding.input_count));
    if ((size_t)binding.input_count != source_count) {
        return td_invalid("it takes %d inputs, not %zu", binding.input_count, source_count);
    }
    TD_TRY(match_all(&state, sources));
    for (int i = 0; i < signature->attr_count; i++) {
        TD_TRY(complete(&signature->attrs[i], &state.attrs[i]));
    }
    TD_TRY(flatten(&state, signature->inputs, &binding.inputs, &binding.input_count));
    TD_TRY(flatten(&state, signature->outputs, &binding.outputs, &binding.output_count));
    *out_binding = binding;
    return TD_OK;
}

int td_binding_find_output(const td_binding *binding, td_string name) {
    const binder state = {binding->signature, binding->attrs};
    td_parameters outputs = binding->signature->outputs;
    int first = 0;
    for (const td_parameter *output = outputs.items; output < outputs.items + outputs.count;
         output++) {
        if (td_string_is(name, output->name)) {
            return first;
        }
        first += (int)length_of(&state, output);
    }
    return -1;
}

const td_attr *td_binding_attr(const td_binding *binding, const char *name) {
    int index = td_signature_find_attr(binding->signature, name);
    return index == TD_NO_ATTR ? NULL : &binding->attrs[index];
}
