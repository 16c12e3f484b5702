#include "handles/snapshot/cut.h"

#include "handles/snapshot/gate.h"
#include "handles/store_internal.h"

/* With the lock. NULL if memory runs out. */
static td_object *add_object(td_cut *cut, const td_name *name) {
    td_object *object = td_scratch_allocate(&cut->scratch, sizeof *object);
    const char *text = td_scratch_string(&cut->scratch, name->text);
    if (!object || !text) {
        td_error_keep(&cut->failure, td_out_of_memory());
        return NULL;
    }
    td_stamp stamp = td_stamp_of(name);
    *object = (td_object){NULL, td_kind_with_code((int)stamp.code), text, name->expiry, stamp};
    *cut->end = object;
    cut->end = &object->next;
    return object;
}

static bool has_changed(const td_cut *cut, const td_object *object) {
    return !td_ledger_find(cut->ledger, object->name, &object->stamp);
}

/* ---- Resources ---- */

/* With the lock. Passes over one that this cut has listed already. */
static void list_if_resource(td_cut *cut, td_store *store, td_name *name) {
    if (name->kind != TD_NAMES_RESOURCE || name->space != &store->shared ||
        name->last_cut == store->cut_count || !td_kind_of(name->resource)) {
        return;
    }
    name->last_cut = store->cut_count;
    td_object *object = add_object(cut, name);
    if (object) {
        object->resource = td_resource_retain(name->resource);
    }
}

static void list_resources(td_cut *cut, td_store *store) {
    size_t done = 0;
    uint32_t cursor = 0;
    td_store_lock(store);
    store->cut_count++;
    store->has_new_resource = false;
    for (td_name *name; (name = td_slots_next(&store->listed_names, &cursor));) {
        list_if_resource(cut, store, name);
        td_store_breathe(store, ++done);
    }
    td_store_unlock(store);
}

static void capture_resources(td_cut *cut, td_object *first, td_memory *staging) {
    for (td_object *object = first; object; object = object->next) {
        td_status status =
            has_changed(cut, object) ? object->kind->capture(object, staging) : TD_OK;
        if (!object->resource->is_deleted) {
            td_error_keep(&cut->failure, status);
        }
    }
}

/* With the lock. The gate does not stop a run from making a resource, but it does keep that one
 * empty, so capturing it is quick and waits for nothing. */
static void capture_new_resources(td_cut *cut, td_store *store, td_memory *staging) {
    td_object **first = cut->end;
    uint32_t cursor = 0;
    for (td_name *name; (name = td_slots_next(&store->listed_names, &cursor));) {
        list_if_resource(cut, store, name);
    }
    capture_resources(cut, *first, staging);
}

/* With the lock, so that these deletions are just those that came before the cut. Returns the
 * objects that it took out. */
static td_object *take_out_deleted(td_cut *cut) {
    td_object *deleted = NULL;
    cut->end = &cut->objects;
    for (td_object *object; (object = *cut->end);) {
        if (object->resource->is_deleted) {
            *cut->end = object->next;
            object->next = deleted;
            deleted = object;
        } else {
            cut->end = &object->next;
        }
    }
    return deleted;
}

/* ---- Tensors and bundles ---- */

void td_cut_visit(td_store *store, td_name *name) {
    td_cut *cut = store->cut;
    if (cut->next_name == &name->by_text) {
        cut->next_name = td_map_next(&name->by_text);
    }
    bool is_due = name->last_cut != store->cut_count && name->kind != TD_NAMES_RESOURCE &&
                  name->handle; /* one with none is being made, after the cut */
    name->last_cut = store->cut_count;
    td_object *object = is_due ? add_object(cut, name) : NULL;
    if (object && has_changed(cut, object)) {
        td_error_keep(&cut->failure, td_object_capture_name(object, name, &cut->scratch));
    }
}

static void capture_names(td_cut *cut, td_store *store) {
    td_store_lock(store);
    for (size_t done = 1; cut->next_name; done++) {
        td_name *name = TD_CONTAINER(cut->next_name, td_name, by_text);
        bool is_bundle = name->kind == TD_NAMES_BUNDLE; /* which is a batch in itself */
        td_cut_visit(store, name);
        td_store_breathe(store, is_bundle ? 0 : done);
    }
    store->cut = NULL;
    td_store_unlock(store);
}

static void release_all(td_object *objects) {
    for (td_object *object = objects; object; object = object->next) {
        td_object_release(object);
    }
}

td_status td_cut_take(td_cut *cut, const td_snapshot_site *site, td_gate *gate,
                      const td_ledger *ledger) {
    td_store *store = site->store;
    *cut = (td_cut){.end = &cut->objects, .ledger = ledger};
    if (gate) {
        td_gate_seal(gate, (td_wakeup){0});
    }
    int64_t sealed = td_now();
    list_resources(cut, store);
    capture_resources(cut, cut->objects, site->staging);

    td_store_lock(store);
    td_object *deleted = take_out_deleted(cut);
    if (store->has_new_resource) {
        capture_new_resources(cut, store, site->staging);
    }
    store->cut = cut;
    cut->next_name = td_map_first(&store->shared.names);
    td_store_unlock(store);

    if (gate) {
        td_gate_open(gate);
    }
    cut->pause = td_now() - sealed;
    release_all(deleted);
    capture_names(cut, store);
    return td_error_raise(&cut->failure);
}

void td_cut_deinit(td_cut *cut) {
    release_all(cut->objects);
    td_scratch_deinit(&cut->scratch);
    td_error_deinit(&cut->failure);
}
