#include "handles/snapshot/object.h"
#include "handles/variable.h"

static uint64_t revision(td_resource *resource) {
    return ((td_variable *)resource)->revision;
}

static td_status capture(td_object *object, td_memory *staging) {
    (void)staging;
    TD_TRY(td_object_allocate(object, 1, 0));
    return td_variable_peek((td_variable *)object->resource, true, &object->values[0]);
}

static void encode(td_object *object, td_encoder *body) {
    const td_value *value = &object->values[0];
    td_encode_byte(body, !td_value_is_empty(value));
    if (td_value_is_empty(value)) {
        td_encode_component(
            body, &(td_component){((td_variable *)object->resource)->dtype, value->shape});
    } else {
        td_encode_tensor(body, value);
    }
}

static td_status decode(td_decoder *body, const char *name, td_resource **out_resource) {
    bool has_value;
    TD_TRY(td_decode_flag(body, &has_value));
    if (!has_value) {
        td_component declared;
        TD_TRY(td_decode_component(body, &declared));
        return td_variable_create(name, declared.dtype, &declared.shape, out_resource);
    }
    td_value value;
    TD_TRY(td_decode_tensor(body, NULL, 0, &value));
    td_status status = td_variable_create(name, value.dtype, &value.shape, out_resource);
    if (status == TD_OK) {
        td_variable_check_in((td_variable *)*out_resource, &value);
    }
    td_value_deinit(&value);
    return status;
}

const td_kind td_variable_kind = {TD_RECORD_VARIABLE, encode,  &td_variable_type,
                                  revision,           capture, .decode = decode};
