#include "handles/copies.h"

#include <stdlib.h>
#include <string.h>

struct td_copies {
    int count;
    struct {
        td_buffer *source, *copy;
    } entries[TD_MAX_COPIES]; /* the oldest first */
};

static void forget(td_copies *copies, int index) {
    td_buffer_release(copies->entries[index].source);
    td_buffer_release(copies->entries[index].copy);
    copies->count--;
    memmove(&copies->entries[index], &copies->entries[index + 1],
            (copies->count - index) * sizeof *copies->entries);
}

static bool is_worth_keeping(const td_value *value, const td_memory *memory) {
    return value->dtype != TD_STRING &&
           !(td_value_is_on_host(value) && td_memory_is_host(memory)) &&
           !value->buffer->is_frozen && !td_buffer_is_exclusive(value->buffer);
}

td_status td_copies_move(td_copies **copies, td_value *value, td_memory *memory,
                         const td_cancel *cancel) {
    td_buffer *source = value->buffer;
    for (int i = 0; *copies && i < (*copies)->count; i++) {
        td_buffer *copy = (*copies)->entries[i].copy;
        if ((*copies)->entries[i].source == source && copy->memory == memory) {
            value->buffer = td_buffer_retain(copy);
            td_buffer_release(source);
            return TD_OK;
        }
    }
    if (!is_worth_keeping(value, memory) || !(*copies || (*copies = calloc(1, sizeof **copies)))) {
        return td_value_move(value, memory, cancel);
    }
    td_buffer *copy;
    TD_TRY(td_buffer_copy(source, memory, cancel, &copy));
    td_copies *kept = *copies;
    if (kept->count == TD_MAX_COPIES) {
        forget(kept, 0);
    }
    kept->entries[kept->count].source = source; /* with the value's reference */
    kept->entries[kept->count++].copy = copy;
    value->buffer = td_buffer_retain(copy);
    return TD_OK;
}

void td_copies_prune(td_copies *copies) {
    for (int i = copies ? copies->count : 0; i-- > 0;) {
        if (td_buffer_is_exclusive(copies->entries[i].source)) {
            forget(copies, i);
        }
    }
}

void td_copies_destroy(td_copies *copies) {
    while (copies && copies->count > 0) {
        forget(copies, copies->count - 1);
    }
    free(copies);
}
