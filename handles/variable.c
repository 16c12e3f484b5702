#include "handles/variable.h"

#include "proto/base/article.h"
#include "proto/base/error.h"

#include <stdlib.h>

void td_arrears_deinit(td_arrears *arrears) {
    td_buffer_release(arrears->factors[0]);
    td_buffer_release(arrears->factors[1]);
    *arrears = (td_arrears){0};
}

void td_arrears_settle(td_arrears *arrears, const td_value *value) {
    if (arrears->settle) {
        arrears->settle(arrears, value);
        td_arrears_deinit(arrears);
    }
}

static td_arrears take_arrears(td_arrears *arrears) {
    td_arrears taken = *arrears;
    *arrears = (td_arrears){0};
    return taken;
}

static void retire(td_resource *resource) {
    td_variable *variable = (td_variable *)resource;
    pthread_mutex_lock(&variable->mutex);
    td_value_deinit(&variable->value);
    td_arrears_deinit(&variable->arrears);
    pthread_mutex_unlock(&variable->mutex);
}

static void destroy(td_resource *resource) {
    td_variable *variable = (td_variable *)resource;
    td_value_deinit(&variable->value);
    td_arrears_deinit(&variable->arrears);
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

/* These two need the mutex. */
static void take_out(td_variable *variable, td_value *out_value, td_arrears *out_arrears) {
    variable->is_checked_out = true;
    *out_value = td_value_take(&variable->value);
    *out_arrears = take_arrears(&variable->arrears);
}

static void put_back(td_variable *variable, td_value *value, td_arrears *arrears) {
    if (variable->resource.is_deleted) {
        td_value_deinit(value);
        td_arrears_deinit(arrears);
    }
    variable->device = td_value_is_empty(value) ? NULL : value->buffer->memory->device;
    variable->value = td_value_take(value);
    variable->arrears = take_arrears(arrears);
    variable->is_checked_out = false;
    pthread_cond_broadcast(&variable->checked_in);
}

/* As lock_idle, and nothing is owed. Settling is no revision: the value stands for the same. */
static td_status lock_settled(td_variable *variable, bool may_block) {
    TD_TRY(lock_idle(variable, may_block));
    if (!variable->arrears.settle) {
        return TD_OK;
    }
    if (!may_block) {
        pthread_mutex_unlock(&variable->mutex);
        return TD_DEFERRED;
    }
    td_value value;
    td_arrears arrears;
    take_out(variable, &value, &arrears);
    pthread_mutex_unlock(&variable->mutex);
    td_arrears_settle(&arrears, &value);
    pthread_mutex_lock(&variable->mutex);
    put_back(variable, &value, &arrears);
    return TD_OK;
}

td_status td_variable_peek(td_variable *variable, bool may_block, td_value *out_value) {
    TD_TRY(lock_settled(variable, may_block));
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
    TD_TRY(lock_settled(variable, may_block));
    take_out(variable, out_value, &(td_arrears){0});
    pthread_mutex_unlock(&variable->mutex);
    return TD_OK;
}

void td_variable_check_in(td_variable *variable, td_value *value) {
    td_variable_check_in_unsettled(variable, value, &(td_arrears){0});
}

td_status td_variable_check_out_unsettled(td_variable *variable, bool may_block,
                                          td_value *out_value, td_arrears *out_arrears) {
    TD_TRY(lock_idle(variable, may_block));
    take_out(variable, out_value, out_arrears);
    pthread_mutex_unlock(&variable->mutex);
    return TD_OK;
}

void td_variable_check_in_unsettled(td_variable *variable, td_value *value, td_arrears *arrears) {
    pthread_mutex_lock(&variable->mutex);
    variable->revision++;
    put_back(variable, value, arrears);
    pthread_mutex_unlock(&variable->mutex);
}

bool td_variable_share_factors(td_variable *variable, td_value out_factors[2]) {
    pthread_mutex_lock(&variable->mutex);
    const td_arrears *arrears = &variable->arrears;
    bool is_product = arrears->is_cleared && arrears->depth > 0;
    for (int i = 0; is_product && i < 2; i++) {
        out_factors[i] =
            (td_value){variable->dtype, .buffer = td_buffer_retain(arrears->factors[i]),
                       .shape = {2, {arrears->depth, variable->value.shape.dims[i]}}};
    }
    pthread_mutex_unlock(&variable->mutex);
    return is_product;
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
