/* Names, and what they keep alive. */
#include "handles/store_internal.h"

#include "handles/variable.h"
#include "proto/base/article.h"
#include "proto/base/clock.h"
#include "proto/base/error.h"
#include "proto/base/text.h"

#include <stdlib.h>
#include <string.h>

/* About what an empty variable, table or queue takes. */
enum { RESOURCE_RECORD_SIZE = 512 };

td_status td_name_check(const char *what, const char *text) {
    size_t size = strlen(text);
    if (size == 0) {
        return td_invalid("a %s cannot be empty", what);
    }
    if (size > TD_MAX_NAME_SIZE) {
        return td_invalid("%s \"%.40s...\" is over the limit of %d bytes", what, text,
                          TD_MAX_NAME_SIZE);
    }
    if (!td_text_is_printable(text, size)) {
        return td_invalid("%s \"%s\" is not printable UTF-8", what, text);
    }
    if (strchr(text, ';')) {
        return td_invalid("%s \"%s\" holds a ';', which only handles do", what, text);
    }
    return TD_OK;
}

td_name *td_name_find(td_namespace *space, const char *text, size_t size) {
    td_map_entry *entry = td_map_find(&space->names, text, size);
    return entry ? TD_CONTAINER(entry, td_name, by_text) : NULL;
}

const char *td_name_kind_text(const td_name *name) {
    if (name->kind == TD_NAMES_RESOURCE) {
        return name->resource->type->kind;
    }
    return name->kind == TD_NAMES_BUNDLE ? "bundle" : "tensor";
}

static td_status name_in_use(const td_name *name) {
    return td_fail(TD_ALREADY_EXISTS, "\"%s\" already names %s %s: delete that first", name->text,
                   td_article(td_name_kind_text(name)), td_name_kind_text(name));
}

static size_t record_size(td_name_kind kind, const char *text) {
    size_t size = strlen(text) + 1;
    return sizeof(td_name) + size + TD_RECORD_OVERHEAD +
           (kind == TD_NAMES_RESOURCE ? RESOURCE_RECORD_SIZE + size : 0);
}

static td_status create(td_store *store, td_namespace *space, const char *text, td_name_kind kind,
                        td_name **out_name) {
    size_t size = strlen(text);
    TD_TRY(td_memory_charge_record(store->host, record_size(kind, text)));
    td_name *name = malloc(sizeof *name + size + 1);
    if (!name) {
        td_memory_refund_record(store->host, record_size(kind, text));
        return td_out_of_memory();
    }
    *name = (td_name){.space = space, .kind = kind, .created = td_now(), .expiry = TD_NEVER};
    memcpy(name->text, text, size + 1);
    td_status status = td_map_insert(&space->names, &name->by_text, name->text, size);
    if (status != TD_OK) {
        td_memory_refund_record(store->host, record_size(kind, text));
        free(name);
        return status;
    }
    store->name_counts[kind]++;
    if (kind != TD_NAMES_TENSOR) {
        status = td_slots_add(&store->listed_names, name, &name->number);
    }
    if (status != TD_OK) {
        td_name_remove(store, name, false);
        return status;
    }
    *out_name = name;
    return TD_OK;
}

td_status td_name_open(td_store *store, td_namespace *space, const char *text, td_name_kind kind,
                       td_name **out_name) {
    TD_TRY(td_expiries_reserve(store));
    td_name *name = td_name_find(space, text, strlen(text));
    if (!name) {
        return create(store, space, text, kind, out_name);
    }
    if (name->kind != kind) {
        return name_in_use(name);
    }
    *out_name = name;
    return TD_OK;
}

void td_name_detach(td_store *store, td_handle *handle, bool revoke) {
    handle->name = NULL;
    handle->key = NULL;
    if (revoke) {
        td_handle_revoke(store, handle);
    } else {
        td_handle_collect(store, handle);
    }
}

/* Takes the reference. */
static void delete_resource(td_store *store, td_resource *resource) {
    resource->is_deleted = true;
    if (resource->type->is_slow_to_empty && resource->type->is_slow_to_empty(resource)) {
        resource->next_to_retire = store->to_retire;
        store->to_retire = resource;
        store->wakeup.call(store->wakeup.context);
    } else {
        resource->type->retire(resource);
        td_resource_release(resource);
    }
}

static td_resource *take_one_to_retire(td_store *store) {
    td_store_lock(store);
    td_resource *resource = store->to_retire;
    store->to_retire = resource ? resource->next_to_retire : NULL;
    td_store_unlock(store);
    return resource;
}

/* Retiring one may delete others. */
void td_store_retire_resources(td_store *store) {
    for (td_resource *resource; (resource = take_one_to_retire(store));) {
        resource->type->retire(resource);
        td_resource_release(resource);
    }
}

void td_name_clear(td_store *store, td_name *name, bool revoke) {
    if (store->cut && name->space == &store->shared) {
        td_cut_visit(store, name);
    }
    if (!name->handle) {
        return;
    }
    if (name->kind == TD_NAMES_TENSOR) {
        td_name_detach(store, name->handle, revoke);
    } else if (name->kind == TD_NAMES_BUNDLE) {
        td_bundle_version_destroy(store, name->bundle, revoke);
    } else {
        store->variable_count -= name->resource->type == &td_variable_type;
        delete_resource(store, name->resource);
    }
    name->handle = NULL;
}

/* In a large store each of these is a cache miss, and this way they overlap. */
static void prefetch_neighbours(const td_store *store, const td_name *name) {
    __builtin_prefetch(name->handle);
    __builtin_prefetch(name->by_text.previous);
    __builtin_prefetch(name->by_text.next);
    td_expiries_prefetch(store, name);
}

void td_name_remove(td_store *store, td_name *name, bool revoke) {
    prefetch_neighbours(store, name);
    bool has_expired = name->expiry != TD_NEVER && name->expiry <= td_now();
    td_name_report(store, name, has_expired ? "expire" : "delete");
    td_name_clear(store, name, revoke);
    td_name_set_expiry(store, name, TD_NEVER);
    if (name->number) {
        td_slots_remove(&store->listed_names, name->number);
    }
    td_map_remove(&name->space->names, &name->by_text);
    store->name_counts[name->kind]--;
    td_memory_refund_record(store->host, record_size(name->kind, name->text));
    free(name);
}

void td_namespace_deinit(td_namespace *space, td_store *store) {
    td_store_lock(store);
    size_t done = 0;
    for (td_map_entry *entry; (entry = td_map_first(&space->names));) {
        td_name_remove(store, TD_CONTAINER(entry, td_name, by_text), false);
        td_store_breathe(store, ++done);
    }
    td_store_unlock(store);
}

static td_status open_resource(td_store *store, td_namespace *space, const char *text,
                               const td_resource_recipe *recipe, td_resource **out_resource) {
    td_name *name;
    TD_TRY(td_name_open(store, space, text, TD_NAMES_RESOURCE, &name));
    if (!name->resource) {
        td_status status = recipe->create(recipe->context, text, &name->resource);
        if (status != TD_OK) {
            td_name_remove(store, name, false);
            return status;
        }
        store->variable_count += recipe->type == &td_variable_type;
        store->has_new_resource |= space == &store->shared;
        td_name_report(store, name, "create");
    } else if (name->resource->type != recipe->type) {
        return name_in_use(name);
    } else if (recipe->check) {
        TD_TRY(recipe->check(recipe->context, name->resource));
    }
    *out_resource = td_resource_retain(name->resource);
    return TD_OK;
}

td_status td_store_open_resource(td_store *store, td_namespace *space, const char *name,
                                 const td_resource_recipe *recipe, td_resource **out_resource) {
    TD_TRY(td_name_check("name", name));
    td_store_lock(store);
    td_status status =
        open_resource(store, space ? space : &store->shared, name, recipe, out_resource);
    td_store_unlock(store);
    return status;
}

static td_status find_resource(td_store *store, const char *text, td_resource **out_resource) {
    td_name *name = td_name_find(&store->shared, text, strlen(text));
    if (!name) {
        return td_fail(TD_NOT_FOUND, "nothing has that name");
    }
    if (name->kind != TD_NAMES_RESOURCE) {
        return td_invalid("that name is %s %s's", td_article(td_name_kind_text(name)),
                          td_name_kind_text(name));
    }
    *out_resource = td_resource_retain(name->resource);
    return TD_OK;
}

td_status td_store_find_resource(td_store *store, const char *name, td_resource **out_resource) {
    TD_TRY(td_name_check("name", name));
    td_store_lock(store);
    td_status status = find_resource(store, name, out_resource);
    td_store_unlock(store);
    return status;
}

static bool is_in_container(const char *name, const char *container) {
    size_t size = strlen(container);
    return size ? strncmp(name, container, size) == 0 && name[size] == '/' : !strchr(name, '/');
}

void td_store_clear_container(td_store *store, const char *container) {
    size_t done = 0;
    uint32_t cursor = 0;
    td_store_lock(store);
    for (td_name *name; (name = td_slots_next(&store->listed_names, &cursor));) {
        if (name->kind == TD_NAMES_RESOURCE && name->space == &store->shared &&
            is_in_container(name->text, container)) {
            td_name_remove(store, name, false);
        }
        td_store_breathe(store, ++done);
    }
    td_store_unlock(store);
}

static td_name *name_of(td_namespace *space, const td_resource *resource) {
    td_name *name = td_name_find(space, resource->name, strlen(resource->name));
    return name && name->kind == TD_NAMES_RESOURCE && name->resource == resource ? name : NULL;
}

bool td_store_delete_resource(td_store *store, td_namespace *space, const td_resource *resource) {
    td_store_lock(store);
    td_name *name = space ? name_of(space, resource) : NULL;
    name = name ? name : name_of(&store->shared, resource);
    bool is_found = name != NULL;
    if (is_found) {
        td_name_remove(store, name, true);
    }
    td_store_unlock(store);
    return is_found;
}
