#include "handles/resource.h"

#include "proto/base/error.h"

#include <stdlib.h>
#include <string.h>

td_status td_resource_init(td_resource *resource, const td_resource_type *type, const char *name) {
    static _Atomic uint64_t last_serial;
    *resource =
        (td_resource){.references = 1, .type = type, .name = strdup(name), .serial = ++last_serial};
    return resource->name ? TD_OK : td_out_of_memory();
}

void td_resource_release(td_resource *resource) {
    if (resource && atomic_fetch_sub(&resource->references, 1) == 1) {
        if (resource->default_value) {
            td_value_deinit(resource->default_value);
            free(resource->default_value);
        }
        free(resource->name);
        resource->type->destroy(resource);
    }
}
