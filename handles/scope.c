#include "handles/scope.h"

#include "proto/base/clock.h"
#include "proto/base/grow.h"

#include <stdio.h>
#include <stdlib.h>

void td_scope_deinit(td_scope *scope) {
    td_store_release(scope->store, scope->holder, scope->holds, scope->hold_count);
    free(scope->holds);
    td_copies_destroy(scope->copies);
    *scope = (td_scope){0};
}

td_status td_scope_make_handle(td_scope *scope, const td_value *value,
                               td_handle_string *out_handle) {
    TD_TRY(td_grow(&scope->holds, &scope->hold_capacity, scope->hold_count + 1));
    td_found found;
    TD_TRY(td_store_put(scope->store, scope->holder, value, NULL, TD_NEVER, &found));
    scope->holds[scope->hold_count++] = found.hold;
    *out_handle = td_store_handle_text(scope->store, &found);
    td_value_deinit(&found.value);
    return TD_OK;
}

td_status td_scope_open_resource(td_scope *scope, const char *container, const char *name,
                                 const td_resource_recipe *recipe, td_resource **out_resource) {
    if (!*container && scope->rules.sharing == TD_SHARE_EVERYTHING) {
        container = TD_DEFAULT_CONTAINER;
    }
    bool is_shared = *container && scope->rules.sharing != TD_SHARE_NOTHING;
    char path[TD_MAX_NAME_SIZE + 2]; /* one byte over the limit, so that a cut name is refused */
    snprintf(path, sizeof path, "%s%s%s", container, *container ? "/" : "", name);
    return td_store_open_resource(scope->store, is_shared ? NULL : scope->private_names, path,
                                  recipe, out_resource);
}

td_status td_scope_open_shared(td_scope *scope, const char *container, const char *name,
                               const td_resource_recipe *recipe, td_resource **out_resource) {
    return *container || scope->rules.sharing == TD_SHARE_NOTHING
               ? td_scope_open_resource(scope, container, name, recipe, out_resource)
               : td_store_open_resource(scope->store, NULL, name, recipe, out_resource);
}
