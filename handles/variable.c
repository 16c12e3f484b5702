#include "handles/variable.h"

#include "proto/base/article.h"

#include "proto/base/error.h"

#include <stdlib.h>

static void retire(td_resource *resource) {
    td_variable *variable = (td_variable *)resource;
    pthread_mutex_lock(&variable->mutex);
    td_value_deinit(&variable->value);
    pthread_mutex_unlock(&variable->mutex);
}

static void destroy(td_resource *resource) {
    td_variable *variable = (td_variable *)resource;
    td_value_deinit(&variable->value);
    pthread_cond_destroy(&variable->checked_in);
    pthread_mutex_destroy(&variable->mutex);
    free(variable);
}

static void summarise(td_resource *resource, td_summary *summary) {
    td_variable *variable = (td_variable *)resource;
    pthread_mutex_lock(&variable->mutex);
    const td_value *value = &variable->value;
    if (variable->device) {
        summary->dtype = value->dtype;
        summary->shape = value->shape;
        summary->bytes = td_value_is_empty(value) ? td_value_size(value) : value->buffer->size;
        summary->device = variable->device;
    }
    pthread_mutex_unlock(&variable->mutex);
}

static td_status read_resource(td_resource *resource, bool may_block, td_value *out_value) {
    return td_variable_read((td_variable *)resource, may_block, out_value);
}

const td_resource_type td_variable_type = {"variable", retire, destroy, summarise, read_resource};

td_status td_variable_create(const char *name, td_dtype dtype, const td_shape *pattern,
                             td_resource **out_resource) {
    td_variable *variable = malloc(sizeof *variable);
    if (!variable) {
        return td_out_of_memory();
    }
    *variable = (td_variable){.dtype = dtype,
                              .value.shape = *pattern,
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .checked_in = PTHREAD_COND_INITIALIZER};
    td_status status = td_resource_init(&variable->resource, &td_variable_type, name);
    if (status != TD_OK) {
        free(variable);
        return status;
    }
    *out_resource = &variable->resource;
    return TD_OK;
}

td_status td_variable_from(td_resource *resource, td_dtype dtype, td_variable **out_variable) {
    if (resource->type != &td_variable_type) {
        return td_invalid("\"%s\" is %s %s, not a variable", resource->name,
                          td_article(resource->type->kind), resource->type->kind);
    }
    td_variable *variable = (td_variable *)resource;
    if (dtype != TD_RESOURCE && variable->dtype != dtype) {
        return td_invalid("variable \"%s\" holds %s, not %s", resource->name,
                          td_dtype_name(variable->dtype), td_dtype_name(dtype));
    }
    *out_variable = variable;
    return TD_OK;
}

/* On success the mutex is held, and the value is checked in. */
static td_status lock_idle(td_variable *variable, bool may_block) {
    pthread_mutex_lock(&variable->mutex);
    while (variable->is_checked_out) {
        if (!may_block) {
            pthread_mutex_unlock(&variable->mutex);
            return TD_DEFERRED;
        }
        pthread_cond_wait(&variable->checked_in, &variable->mutex);
    }
    return TD_OK;
}

td_status td_variable_peek(td_variable *variable, bool may_block, td_value *out_value) {
    TD_TRY(lock_idle(variable, may_block));
    *out_value = td_value_share(&variable->value);
    pthread_mutex_unlock(&variable->mutex);
    return TD_OK;
}

td_status td_variable_read(td_variable *variable, bool may_block, td_value *out_value) {
    TD_TRY(td_variable_peek(variable, may_block, out_value));
    return td_value_is_empty(out_value) ? td_variable_uninitialised(variable) : TD_OK;
}

td_status td_value_dereference(td_value *value, bool may_block) {
    if (value->is_ref && !td_value_is_empty(value)) {
        if (value->resource->type != &td_variable_type) {
            return td_invalid("the handle of %s \"%s\" has no value: only that kind's ops take it",
                              value->resource->type->kind, value->resource->name);
        }
        td_value contents;
        TD_TRY(td_variable_read((td_variable *)value->resource, may_block, &contents));
        td_value_deinit(value);
        *value = contents;
    }
    return TD_OK;
}

td_status td_variable_check_out(td_variable *variable, bool may_block, td_value *out_value) {
    TD_TRY(lock_idle(variable, may_block));
    variable->is_checked_out = true;
    *out_value = td_value_take(&variable->value);
    pthread_mutex_unlock(&variable->mutex);
    return TD_OK;
}

void td_variable_check_in(td_variable *variable, td_value *value) {
    pthread_mutex_lock(&variable->mutex);
    if (variable->resource.is_deleted) {
        td_value_deinit(value);
    }
    variable->device = td_value_is_empty(value) ? NULL : value->buffer->memory->device;
    variable->value = td_value_take(value);
    variable->revision++;
    variable->is_checked_out = false;
    pthread_cond_broadcast(&variable->checked_in);
    pthread_mutex_unlock(&variable->mutex);
}

td_status td_variable_uninitialised(const td_variable *variable) {
    if (variable->resource.is_deleted) {
        return td_fail(TD_FAILED_PRECONDITION, "variable \"%s\" was deleted during the run",
                       variable->resource.name);
    }
    return td_fail(TD_FAILED_PRECONDITION,
                   "Attempting to use uninitialized value \"%s\": assign the variable first",
                   variable->resource.name);
}
