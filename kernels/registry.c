#include "kernels/registry.h"

#include "kernels/ops/families.h"
#include "proto/base/error.h"

#include <string.h>

struct td_registered {
    td_map_entry by_name;
    td_signature signature;
};

#define FAMILY_ADDRESS(name) &td_##name##_ops,
static const td_op_family *const families[] = {TD_OP_FAMILIES(FAMILY_ADDRESS)};

static td_status add(td_registry *registry, const td_op *op) {
    if (td_registry_find(registry, op->name)) {
        return td_fail(TD_INTERNAL, "it is declared twice");
    }
    struct td_registered *entry = &registry->entries[registry->count];
    TD_TRY(td_signature_parse(op, &registry->scratch, &entry->signature));
    TD_TRY(td_map_insert(&registry->by_name, &entry->by_name, op->name, strlen(op->name)));
    registry->count++;
    return TD_OK;
}

td_status td_registry_init(td_registry *registry) {
    *registry = (td_registry){0};
    size_t count = 0;
    for (size_t family = 0; family < TD_LENGTH(families); family++) {
        count += families[family]->count;
    }
    registry->entries = td_scratch_array(&registry->scratch, count, sizeof *registry->entries);
    if (!registry->entries) {
        return td_out_of_memory();
    }
    for (size_t family = 0; family < TD_LENGTH(families); family++) {
        for (size_t i = 0; i < families[family]->count; i++) {
            const td_op *op = &families[family]->ops[i];
            TD_TRY(td_annotate(add(registry, op), "op %s", op->name));
        }
    }
    return TD_OK;
}

void td_registry_deinit(td_registry *registry) {
    td_map_clear(&registry->by_name);
    td_scratch_deinit(&registry->scratch);
}

const td_signature *td_registry_find(const td_registry *registry, const char *name) {
    td_map_entry *entry = td_map_find(&registry->by_name, name, strlen(name));
    return entry ? &TD_CONTAINER(entry, struct td_registered, by_name)->signature : NULL;
}

const td_signature *td_registry_at(const td_registry *registry, size_t index) {
    return &registry->entries[index].signature;
}
