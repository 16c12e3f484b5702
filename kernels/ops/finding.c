/* Reaching shared state by its name alone, as libtensord's td_shared does. None of these makes a
 * resource, where TensorFlow's ops make any that is missing. */
#include "kernels/ops/families.h"
#include "kernels/ops/state.h"

#include <stdlib.h>
#include <string.h>

enum { NAME, SERIAL };

static td_status find(td_kernel *kernel, td_resource **out_resource) {
    td_string name = kernel->attrs[NAME].text;
    if (strlen(name.data) != name.size) {
        return td_invalid("a name cannot hold a NUL");
    }
    return td_store_find_resource(kernel->scope->store, name.data, out_resource);
}

/* ---- Describing ---- */

/* A component's dtype, its rank, and its dimensions. */
enum { ROW_SIZE = 2 + TD_MAX_RANK };

static td_status describe_shape(td_kernel *kernel) {
    kernel->outputs[2].shape.rank = TD_UNKNOWN_SIZE;
    return TD_OK;
}

static td_status describe(td_kernel *kernel, const td_resource *resource) {
    const char *kind = resource->type->kind;
    *(td_string *)td_value_data(&kernel->outputs[0]) = (td_string){kind, strlen(kind)};
    *(uint64_t *)td_value_data(&kernel->outputs[1]) = resource->serial;
    TD_TRY(td_state_afford(kernel, (double)resource->component_count * ROW_SIZE));
    TD_TRY(td_kernel_allocate(kernel, 2, &(td_shape){2, {resource->component_count, ROW_SIZE}}));
    int64_t *row = td_value_data(&kernel->outputs[2]);
    for (int i = 0; i < resource->component_count; i++, row += ROW_SIZE) {
        const td_component *component = &resource->components[i];
        row[0] = component->dtype;
        row[1] = component->shape.rank;
        for (int axis = 0; axis < TD_MAX_RANK; axis++) {
            row[2 + axis] = axis < component->shape.rank ? component->shape.dims[axis] : 0;
        }
    }
    return TD_OK;
}

static td_status describe_run(td_kernel *kernel) {
    td_resource *resource;
    TD_TRY(find(kernel, &resource));
    td_status status = describe(kernel, resource);
    td_resource_release(resource);
    return status;
}

/* ---- Handles ---- */

static td_status find_shape(td_kernel *kernel) {
    td_resource **kept = kernel->resource;
    if (!*kept && find(kernel, kept) != TD_OK) {
        *kept = NULL;
    }
    if (!*kept || (*kept)->is_deleted ||
        (*kept)->serial != (uint64_t)kernel->attrs[SERIAL].integer) {
        td_resource_release(*kept);
        *kept = NULL;
        return td_fail(TD_NOT_FOUND, "it has been deleted");
    }
    kernel->outputs[0] = td_resource_value(*kept, false);
    kernel->outputs[1] = td_resource_value(*kept, true);
    return TD_OK;
}

/* ---- A table's default value ---- */

static td_status table_of(const td_kernel *kernel, td_dtype dtype, td_resource **out_table) {
    const td_value *handle = &kernel->inputs[0];
    if (handle->dtype != TD_RESOURCE || strcmp(handle->resource->type->kind, "table") != 0) {
        return td_invalid("input 0 must be a table");
    }
    td_dtype wanted = handle->resource->components[1].dtype;
    if (dtype != wanted) {
        return td_invalid("the default value is %s, and the table's values are %s",
                          td_dtype_name(dtype), td_dtype_name(wanted));
    }
    *out_table = handle->resource;
    return TD_OK;
}

static td_status default_shape(td_kernel *kernel) {
    td_resource *table;
    TD_TRY(table_of(kernel, kernel->outputs[0].dtype, &table));
    const td_value *value = table->default_value;
    if (value) {
        td_kernel_forward(kernel, 0, value, NULL);
    } else {
        kernel->outputs[0].shape = table->components[1].shape;
    }
    return TD_OK;
}

static td_status zero_default_run(td_kernel *kernel) {
    if (kernel->outputs[0].dtype != TD_STRING) { /* those start empty */
        memset(td_value_data(&kernel->outputs[0]), 0, td_value_size(&kernel->outputs[0]));
    }
    return TD_OK;
}

static td_status offer_default_run(td_kernel *kernel) {
    const td_value *offered = &kernel->inputs[1];
    td_resource *table;
    TD_TRY(table_of(kernel, offered->dtype, &table));
    if (!td_shape_equal(&offered->shape, &table->components[1].shape)) {
        return td_invalid("the default value is %s, and the table's values are %s",
                          td_shape_text(&offered->shape).text,
                          td_shape_text(&table->components[1].shape).text);
    }
    td_value *value = malloc(sizeof *value), *none = NULL;
    if (!value) {
        return td_out_of_memory();
    }
    *value = td_value_share(offered);
    if (!atomic_compare_exchange_strong(&table->default_value, &none, value)) {
        td_value_deinit(value);
        free(value);
    }
    return TD_OK;
}

static const td_op ops[] = {
    {"_DescribeResource",
     "A shared resource's kind, its serial number, and each component's dtype, rank and sizes.",
     NULL, "kind: string, serial: int64, components: int64", "name: string", TD_OP_STATEFUL,
     describe_shape, .run = {describe_run}},
    {"_FindResource", "Both forms of the handle of a shared resource, until it is deleted.", NULL,
     "handle: resource, ref: ref string", "name: string, serial: int", TD_OP_STATEFUL, find_shape},
    {"_TableDefault", "The first default value that a table was offered, or else zeros.",
     "table_handle: resource", "value: dtype", "dtype: any", TD_OP_STATEFUL, default_shape,
     .run = {zero_default_run}},
    {"_OfferTableDefault", "Gives a table a default value, unless it has one.",
     "table_handle: resource, value: T", NULL, "T: any", TD_OP_STATEFUL, .run = {offer_default_run},
     .cost = td_cost_constant},
};

TD_OP_FAMILY(finding, "Finding shared state", ops);
