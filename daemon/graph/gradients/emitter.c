#include "daemon/graph/gradients/emitter.h"

#include <stdio.h>
#include <string.h>

/* ---- The builder that gradient functions use ---- */

typedef struct node_name {
    char text[TD_MAX_NODE_NAME_SIZE + 2];
} node_name;

static node_name name_for(const td_emitter *emitter, const char *op) {
    node_name name;
    snprintf(name.text, sizeof name.text, "%s/%.256s_grad/%s_%zu", emitter->prefix,
             emitter->forward->name, op, emitter->extension->count);
    return name;
}

static void fail(td_gradient *gradient, td_status status) {
    td_error_keep(&((td_emitter *)gradient)->error, status);
}

/* Gives an attribute, which may point into a gradient function's stack, the graph's lifetime. */
static td_status persist(td_attr *attr, td_scratch *scratch) {
    if (attr->is_list) {
        td_attr *items =
            (td_attr *)td_scratch_copy(scratch, attr->list.items, attr->list.count * sizeof *items);
        attr->list.items = items;
        for (size_t i = 0; items && i < attr->list.count; i++) {
            TD_TRY(persist(&items[i], scratch));
        }
        return items ? TD_OK : td_out_of_memory();
    }
    if (attr->kind == TD_ATTR_SHAPE) {
        attr->shape = (td_shape *)td_scratch_copy(scratch, attr->shape, sizeof *attr->shape);
        return attr->shape ? TD_OK : td_out_of_memory();
    }
    if (attr->kind == TD_ATTR_STRING) {
        attr->text.data = td_scratch_copy(scratch, attr->text.data, attr->text.size);
        return attr->text.data ? TD_OK : td_out_of_memory();
    }
    return TD_OK;
}

static td_status add_node(td_emitter *emitter, const char *op, td_edges inputs, td_attrs attrs,
                          td_node **out_node) {
    td_node *node;
    TD_TRY(td_extension_add(emitter->extension, name_for(emitter, op).text, op, inputs.count, 0,
                            &node));
    for (size_t i = 0; i < inputs.count; i++) {
        if (!inputs.items[i].node) {
            return td_fail(TD_INTERNAL, "input %zu is absent", i);
        }
        node->inputs[i] = inputs.items[i];
    }
    node->device = emitter->forward->device;
    TD_TRY(td_extension_bind(emitter->extension, node, attrs));
    for (int i = 0; i < node->binding.signature->attr_count; i++) {
        TD_TRY(persist(&node->binding.attrs[i], &emitter->extension->scratch));
    }
    *out_node = node;
    return TD_OK;
}

static td_edge emit(td_gradient *gradient, const char *op, td_edges inputs, td_attrs attrs) {
    td_emitter *emitter = (td_emitter *)gradient;
    td_node *node = NULL;
    if (emitter->error.status == TD_OK) {
        fail(gradient, td_annotate(add_node(emitter, op, inputs, attrs, &node), "%s", op));
    }
    return (td_edge){node};
}

static td_edge emit_constant(td_gradient *gradient, td_dtype dtype, const td_shape *shape,
                             const void *elements) {
    td_emitter *emitter = (td_emitter *)gradient;
    td_node *node = NULL;
    td_value value = {0};
    if (emitter->error.status == TD_OK) {
        fail(gradient, td_value_init_from(&value, emitter->forward->device->host_memory, dtype,
                                          shape, elements));
    }
    if (emitter->error.status == TD_OK) {
        fail(gradient, td_extension_add_constant(emitter->extension,
                                                 name_for(emitter, "Const").text, &value, &node));
    }
    td_value_deinit(&value);
    return (td_edge){emitter->error.status == TD_OK ? node : NULL};
}

static td_dtype dtype_of(td_edge edge) {
    return edge.node ? td_edge_dtype(edge) : TD_NO_DTYPE;
}

void td_emitter_init(td_emitter *emitter, td_extension *extension, const char *prefix,
                     const td_node *forward) {
    static const td_graph_builder builder = {emit, emit_constant, dtype_of, fail};
    *emitter = (td_emitter){{&builder}, extension, prefix, forward};
}

void td_emitter_deinit(td_emitter *emitter) {
    td_scratch_deinit(&emitter->scratch);
    td_error_deinit(&emitter->error);
}

/* ---- Lists ---- */

static void *allocate(td_emitter *emitter, size_t count, size_t size) {
    void *items = td_scratch_array(&emitter->scratch, count, size);
    if (!items) {
        fail(&emitter->gradient, td_out_of_memory());
    }
    return items;
}

void td_emitter_append(td_emitter *emitter, td_edge_list *list, td_edge edge) {
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 4;
        td_edge *items = allocate(emitter, capacity, sizeof *items);
        if (!items) {
            return;
        }
        for (size_t i = 0; i < list->count; i++) {
            items[i] = list->items[i];
        }
        *list = (td_edge_list){items, list->count, capacity};
    }
    list->items[list->count++] = edge;
}

td_edges td_emitter_join(td_emitter *emitter, td_edges first, td_edges second) {
    td_edge_list list = {0};
    for (size_t i = 0; i < first.count + second.count; i++) {
        td_emitter_append(emitter, &list,
                          i < first.count ? first.items[i] : second.items[i - first.count]);
    }
    return td_edges_of(list);
}

td_edges td_emitter_outputs(td_emitter *emitter, td_edge first, size_t count) {
    td_edge_list list = {0};
    for (size_t i = 0; i < count; i++) {
        td_emitter_append(emitter, &list, td_edge_sibling(first, first.index + (int)i));
    }
    return td_edges_of(list);
}

static td_attr list_dtypes(td_emitter *emitter, size_t count, td_attr **out_items) {
    *out_items = allocate(emitter, count, sizeof **out_items);
    return (td_attr){TD_ATTR_TYPE, true, .list = {*out_items, *out_items ? count : 0}};
}

td_attr td_emitter_dtypes(td_emitter *emitter, td_edges edges) {
    td_attr *items, list = list_dtypes(emitter, edges.count, &items);
    for (size_t i = 0; i < list.list.count; i++) {
        items[i] = (td_attr)TD_TYPE_ATTR(dtype_of(edges.items[i]));
    }
    return list;
}

/* ---- Functions ---- */

td_edge td_emitter_placeholder(td_emitter *emitter, td_dtype dtype) {
    return emit(&emitter->gradient, "Placeholder", (td_edges){0},
                TD_ATTRS({"dtype", TD_TYPE_ATTR(dtype)}));
}

td_edge td_emitter_zeros(td_emitter *emitter, td_edge edge) {
    if (edge.node && td_edge_type(edge).is_resource) {
        edge = td_emit(&emitter->gradient, "ReadVariableOp", edge);
    }
    return td_emit(&emitter->gradient, "ZerosLike", edge);
}

td_attr td_emitter_function(td_emitter *emitter, td_ends outline) {
    td_attr attr = {TD_ATTR_FUNCTION};
    if (!td_emitter_has_failed(emitter)) {
        node_name name;
        snprintf(name.text, sizeof name.text, "%s/%.256s_grad/function_%zu", emitter->prefix,
                 emitter->forward->name, emitter->function_count++);
        fail(&emitter->gradient,
             td_outline_define(emitter->extension, name.text, &outline, &attr.function));
    }
    return attr;
}

td_edge td_emitter_call_like(td_emitter *emitter, const td_node *model, td_edges inputs,
                             const td_attr *functions) {
    const td_signature *signature = model->binding.signature;
    td_named_attr *attrs = allocate(emitter, signature->attr_count + 1, sizeof *attrs);
    if (td_emitter_has_failed(emitter)) {
        return (td_edge){0};
    }
    const td_function *first = functions->function;
    td_attr *dtypes;
    attrs[0] = (td_named_attr){"Tout", list_dtypes(emitter, first->result_count, &dtypes)};
    for (size_t i = 0; i < attrs[0].value.list.count; i++) {
        dtypes[i] = (td_attr)TD_TYPE_ATTR(first->result_dtypes[i]);
    }
    size_t count = 1;
    for (int i = 0; i < signature->attr_count; i++) {
        const td_attr *attr = &model->binding.attrs[i];
        if (td_attr_function_count(attr) > 0) {
            td_attr list = {TD_ATTR_FUNCTION, true,
                            .list = {functions, td_attr_function_count(attr)}};
            attrs[count++] =
                (td_named_attr){signature->attrs[i].name, attr->is_list ? list : *functions};
            functions += td_attr_function_count(attr);
        }
    }
    return emit(&emitter->gradient, model->op_name, inputs, (td_attrs){attrs, count});
}
