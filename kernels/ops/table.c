/* Making hash tables. lookup.c has the ops that use them. */
#include "handles/table.h"
#include "kernels/ops/families.h"
#include "kernels/ops/state.h"

#include <string.h>

enum { KEY_DTYPE, VALUE_DTYPE, VALUE_SHAPE };

typedef struct table_form {
    bool is_static, has_vectors;
} table_form;

static const table_form static_form = {.is_static = true}, scalar_form = {0},
                        vector_form = {.has_vectors = true};

static td_component value_component(const td_kernel *kernel) {
    const table_form *form = kernel->op->data;
    return (td_component){kernel->attrs[VALUE_DTYPE].dtype,
                          form->has_vectors ? *kernel->attrs[VALUE_SHAPE].shape : (td_shape){0}};
}

static td_status create_table(const void *context, const char *name, td_resource **out_resource) {
    const td_kernel *kernel = context;
    const table_form *form = kernel->op->data;
    td_component value = value_component(kernel);
    if (form->has_vectors && value.shape.rank != 1) {
        return td_invalid("Default value must be a vector, got shape %s",
                          td_shape_text(&value.shape).text);
    }
    TD_TRY(td_annotate(td_shape_check(&value.shape), "value_shape"));
    return td_table_create(name, kernel->device->host_memory, kernel->attrs[KEY_DTYPE].dtype,
                           &value, form->is_static, out_resource);
}

static td_status check_table(const void *context, const td_resource *resource) {
    const td_kernel *kernel = context;
    const td_component *held = &resource->components[TD_TABLE_VALUE];
    td_component value = value_component(kernel);
    td_dtype key_dtype = kernel->attrs[KEY_DTYPE].dtype;
    td_dtype held_key_dtype = resource->components[TD_TABLE_KEY].dtype;
    if (key_dtype != held_key_dtype || value.dtype != held->dtype) {
        return td_invalid("Conflicting key/value dtypes %s->%s with %s->%s for table \"%s\"",
                          td_dtype_name(key_dtype), td_dtype_name(value.dtype),
                          td_dtype_name(held_key_dtype), td_dtype_name(held->dtype),
                          resource->name);
    }
    if (!td_shape_equal(&value.shape, &held->shape)) {
        return td_invalid("Conflicting value shapes %s with %s for table \"%s\"",
                          td_shape_text(&value.shape).text, td_shape_text(&held->shape).text,
                          resource->name);
    }
    return TD_OK;
}

/* TensorFlow's Python gives each StaticHashTable such a shared name. No later program could know
 * it, so a table that was shared under it would never be used or deleted again. */
static bool is_invented(td_string name) {
    static const char pattern[] = "hash_table_########-####-####-####-############";
    bool fits = name.size == sizeof pattern - 1;
    for (size_t i = 0; fits && i < name.size; i++) {
        char letter = name.data[i];
        fits =
            pattern[i] == '#' ? letter && strchr("0123456789abcdef", letter) : letter == pattern[i];
    }
    return fits;
}

/* Whatever its container, and however much the session shares. */
static td_status open_private(td_kernel *kernel, const char *name,
                              const td_resource_recipe *recipe) {
    td_resource **kept = kernel->resource;
    if (!*kept || (*kept)->is_deleted) {
        const td_scope *scope = kernel->scope;
        td_resource *opened;
        TD_TRY(td_store_open_resource(scope->store, scope->private_names, name, recipe, &opened));
        td_resource_release(*kept);
        *kept = opened;
    }
    kernel->outputs[0] = td_resource_value(*kept, kernel->outputs[0].dtype != TD_RESOURCE);
    return TD_OK;
}

static td_status open_table(td_kernel *kernel) {
    const table_form *form = kernel->op->data;
    const td_attr *names = &kernel->attrs[VALUE_SHAPE + form->has_vectors];
    td_string container = names[0].text, shared_name = names[1].text;
    if (!container.size && !shared_name.size &&
        kernel->scope->rules.sharing == TD_SHARE_EVERYTHING) {
        /* TensorFlow's server shares a mutable table by its node's name, as it does a variable. */
        container = (td_string){TD_DEFAULT_CONTAINER, strlen(TD_DEFAULT_CONTAINER)};
    }
    td_resource_recipe recipe = {&td_table_type, create_table, kernel, check_table};
    return is_invented(shared_name) ? open_private(kernel, shared_name.data, &recipe)
                                    : td_state_open(kernel, container, shared_name, &recipe);
}

static td_status make_anonymous(td_kernel *kernel) {
    td_resource *resource;
    TD_TRY(create_table(kernel, kernel->node, &resource));
    kernel->outputs[0] = (td_value){TD_RESOURCE, .resource = resource};
    return TD_OK;
}

#define SCALARS "key_dtype: index|string, value_dtype: any"
#define VECTORS SCALARS ", value_shape: shape = []"
#define FORMS(name, summary, attrs, form)                                                          \
    {name "V2",                                                                                    \
     summary,                                                                                      \
     NULL,                                                                                         \
     "table_handle: resource",                                                                     \
     attrs ", " TD_STATE_NAME_ATTRS,                                                               \
     TD_OP_STATEFUL,                                                                               \
     open_table,                                                                                   \
     .data = (form)},                                                                              \
        {name,                                                                                     \
         "The older form of " name "V2.",                                                          \
         NULL,                                                                                     \
         "table_handle: ref string",                                                               \
         attrs ", " TD_STATE_NAME_ATTRS,                                                           \
         TD_OP_STATEFUL,                                                                           \
         open_table,                                                                               \
         .data = (form)},                                                                          \
    {                                                                                              \
        "Anonymous" name, "A new " name "V2 with no name, freed with its last handle.", NULL,      \
            "table_handle: resource", attrs, TD_OP_STATEFUL, make_anonymous, .data = (form)        \
    }

static const td_op ops[] = {
    FORMS("HashTable", "A table of scalars that is filled once.", SCALARS, &static_form),
    FORMS("MutableHashTable", "A table of scalars.", SCALARS, &scalar_form),
    FORMS("MutableHashTableOfTensors", "A table of vectors.", VECTORS, &vector_form),
};

TD_OP_FAMILY(table, "Hash tables", ops);
