#include "handles/host_memory.h"

#include "proto/base/error.h"
#include "proto/base/pages.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

typedef struct host_buffer {
    td_buffer buffer;
    alignas(16) char small[];
} host_buffer;

static void make_pages(const td_host *host, const td_buffer *buffer) {
    size_t size = td_host_pool_size(buffer);
    if (host->page_maker.call && size >= TD_HUGE_PAGE && td_host_pool_region(buffer).cold) {
        host->page_maker.call(host->page_maker.context, buffer->data, size);
    }
}

static td_status allocate(td_memory *memory, size_t size, bool shareable, td_buffer **out_buffer) {
    td_host *host = memory->state;
    bool is_small = size < TD_SHARED_MINIMUM && !shareable;
    host_buffer *record = malloc(sizeof *record + (is_small ? size : 0));
    if (!record) {
        return td_out_of_memory();
    }
    if (is_small) {
        record->buffer = (td_buffer){.data = record->small};
    } else {
        td_status status = td_host_pool_allocate(host->pool, size, &record->buffer);
        if (status != TD_OK) {
            free(record);
            return status;
        }
        if (!shareable) {
            make_pages(host, &record->buffer);
        }
    }
    *out_buffer = &record->buffer;
    return TD_OK;
}

static void free_buffer(td_buffer *buffer) {
    td_host *host = buffer->memory->state;
    if (buffer->block && !host->is_leaving) {
        td_host_pool_free(host->pool, buffer);
    }
    free(buffer);
}

static td_status copy(td_buffer *to, const td_buffer *from, const td_cancel *cancel) {
    (void)cancel;
    memcpy(to->data, from->data, to->size);
    return TD_OK;
}

static bool export(const td_buffer *buffer, td_region *out_region) {
    if (buffer->block) {
        *out_region = td_host_pool_region(buffer);
    }
    return buffer->block != NULL;
}

void td_host_memory_init(td_memory *memory, td_host *host, const char *device) {
    static const td_memory_interface interface = {allocate, free_buffer, copy, export};
    *memory = (td_memory){&interface, host, device, &host->quota};
}

td_status td_host_init(td_host *host, size_t limit, td_wakeup wakeup) {
    *host = (td_host){.quota = {limit, "--memory-limit"}};
    return td_host_pool_create(limit, wakeup, &host->pool);
}

void td_host_deinit(td_host *host) {
    td_host_pool_destroy(host->pool);
}

int64_t td_host_trim(td_host *host, int64_t now) {
    return td_host_pool_trim(host->pool, now);
}

void td_host_leave(td_host *host) {
    host->is_leaving = true;
}
