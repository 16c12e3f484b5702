#include "handles/resource.h"

#include "proto/base/error.h"

#include <stdlib.h>
#include <string.h>

td_status td_resource_init(td_resource *resource, const td_resource_type *type, const char *name) {
    *resource = (td_resource){.references = 1, .type = type, .name = strdup(name)};
    return resource->name ? TD_OK : td_out_of_memory();
}

void td_resource_release(td_resource *resource) {
    if (resource && atomic_fetch_sub(&resource->references, 1) == 1) {
        free(resource->name);
        resource->type->destroy(resource);
    }
}
