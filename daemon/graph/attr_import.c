#include "daemon/graph/attr_import.h"

#include "daemon/graph/library.h"
#include "kernels/tensor_proto.h"
#include "proto/base/error.h"

enum { REF_DTYPE_OFFSET = 100 }; /* TensorFlow numbers the ref of a dtype this much higher */
enum { VARIANT_DTYPE = 21 };

td_dtype td_edge_dtype_import(int32_t number) {
    number -= number > REF_DTYPE_OFFSET ? REF_DTYPE_OFFSET : 0;
    number = number == VARIANT_DTYPE ? TD_RESOURCE : number;
    return number > 0 && number < TD_DTYPE_LIMIT ? (td_dtype)number : TD_NO_DTYPE;
}

static td_status import_function(const td_library *library, const Td__FunctionName *message,
                                 td_attr *out_attr) {
    td_definition *definition = td_library_find(library, message->name);
    if (!definition) {
        return td_invalid("the graph has no function \"%s\"", message->name);
    }
    *out_attr = (td_attr){TD_ATTR_FUNCTION, .function = &definition->function};
    return TD_OK;
}

static td_status import_text(ProtobufCBinaryData bytes, td_scratch *scratch, td_attr *out_attr) {
    const char *text = td_scratch_copy(scratch, bytes.data, bytes.len);
    *out_attr = (td_attr){TD_ATTR_STRING, .text = {text, bytes.len}};
    return text ? TD_OK : td_out_of_memory();
}

static td_status import_shape(const Td__TensorShapeProto *message, td_scratch *scratch,
                              td_attr *out_attr) {
    td_shape *shape = td_scratch_allocate(scratch, sizeof *shape);
    *out_attr = (td_attr)TD_SHAPE_ATTR(shape);
    return shape ? td_pattern_import(message, shape) : td_out_of_memory();
}

static td_status import_list(td_extension *extension, const Td__AttrList *list, td_attr *out_attr) {
    td_scratch *scratch = &extension->scratch;
    size_t count =
        list->n_s + list->n_i + list->n_f + list->n_b + list->n_type + list->n_shape + list->n_func;
    td_attr *items = td_scratch_array(scratch, count, sizeof *items);
    if (!items) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        if (list->n_s == count) {
            TD_TRY(import_text(list->s[i], scratch, &items[i]));
        } else if (list->n_i == count) {
            items[i] = (td_attr)TD_INT_ATTR(list->i[i]);
        } else if (list->n_f == count) {
            items[i] = (td_attr)TD_FLOAT_ATTR(list->f[i]);
        } else if (list->n_b == count) {
            items[i] = (td_attr)TD_BOOL_ATTR(list->b[i]);
        } else if (list->n_type == count) {
            items[i] = (td_attr)TD_TYPE_ATTR(td_edge_dtype_import(list->type[i]));
        } else if (list->n_shape == count) {
            TD_TRY(import_shape(list->shape[i], scratch, &items[i]));
        } else if (list->n_func == count) {
            TD_TRY(import_function(extension->program->library, list->func[i], &items[i]));
        } else {
            return td_invalid("its list mixes kinds");
        }
    }
    *out_attr = (td_attr){count ? items->kind : TD_ATTR_NONE, true, .list = {items, count}};
    return TD_OK;
}

static td_status import_tensor(td_extension *extension, const td_node *node,
                               const Td__TensorProto *message, td_attr *out_attr) {
    td_value value;
    TD_TRY(td_value_import(&value, node->device->host_memory, message));
    TD_TRY(td_constant_add(&extension->constants, &extension->scratch, &value));
    *out_attr = (td_attr){TD_ATTR_TENSOR, .tensor = &extension->constants->value};
    return TD_OK;
}

static td_status import_attr(td_extension *extension, const td_node *node,
                             const Td__AttrValue *message, td_attr *out_attr) {
    switch (message ? message->value_case : TD__ATTR_VALUE__VALUE__NOT_SET) {
    case TD__ATTR_VALUE__VALUE_B:
        *out_attr = (td_attr)TD_BOOL_ATTR(message->b);
        return TD_OK;
    case TD__ATTR_VALUE__VALUE_I:
        *out_attr = (td_attr)TD_INT_ATTR(message->i);
        return TD_OK;
    case TD__ATTR_VALUE__VALUE_F:
        *out_attr = (td_attr)TD_FLOAT_ATTR(message->f);
        return TD_OK;
    case TD__ATTR_VALUE__VALUE_TYPE:
        *out_attr = (td_attr)TD_TYPE_ATTR(td_edge_dtype_import(message->type));
        return TD_OK;
    case TD__ATTR_VALUE__VALUE_S:
        return import_text(message->s, &extension->scratch, out_attr);
    case TD__ATTR_VALUE__VALUE_SHAPE:
        return import_shape(message->shape, &extension->scratch, out_attr);
    case TD__ATTR_VALUE__VALUE_LIST:
        return import_list(extension, message->list, out_attr);
    case TD__ATTR_VALUE__VALUE_TENSOR:
        return import_tensor(extension, node, message->tensor, out_attr);
    case TD__ATTR_VALUE__VALUE_FUNC:
        return import_function(extension->program->library, message->func, out_attr);
    default:
        return td_invalid("it has no value of a kind that tensord reads");
    }
}

td_status td_attrs_import(td_extension *extension, const td_node *node,
                          const Td__NodeDef *definition, td_scratch *temporary,
                          td_attrs *out_attrs) {
    const td_signature *signature =
        td_registry_find(&extension->program->runtime->registry, node->op_name);
    td_named_attr *items = td_scratch_array(temporary, definition->n_attr, sizeof *items);
    if (!items) {
        return td_out_of_memory();
    }
    size_t count = 0;
    for (size_t i = 0; signature && i < definition->n_attr; i++) {
        const Td__AttrEntry *entry = definition->attr[i];
        if (td_signature_find_attr(signature, entry->key) != TD_NO_ATTR) {
            items[count].name = entry->key;
            TD_TRY(td_annotate(import_attr(extension, node, entry->value, &items[count++].value),
                               "attribute \"%s\"", entry->key));
        }
    }
    *out_attrs = (td_attrs){items, count};
    return TD_OK;
}
