#include "client/lib/backlog.h"

#include <stdlib.h>
#include <string.h>

typedef struct piece {
    td_list link;
    struct iovec unsent;
    uint8_t bytes[];
} piece;

static bool insert_before(td_list *next, const struct iovec *parts, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += parts[i].iov_len;
    }
    piece *copy = malloc(sizeof *copy + size);
    if (!copy) {
        return false;
    }
    copy->unsent = (struct iovec){copy->bytes, size};
    uint8_t *end = copy->bytes;
    for (size_t i = 0; i < count; i++) {
        if (parts[i].iov_len) {
            end = mempcpy(end, parts[i].iov_base, parts[i].iov_len);
        }
    }
    td_list_append(next, &copy->link);
    return true;
}

bool td_backlog_append(td_list *backlog, const struct iovec *parts, size_t count) {
    return insert_before(backlog, parts, count);
}

bool td_backlog_prepend(td_list *backlog, const struct iovec *parts, size_t count) {
    return insert_before(backlog->next, parts, count);
}

int td_backlog_send(td_list *backlog, td_channel *channel) {
    TD_LIST_EACH (link, backlog) {
        piece *first = TD_CONTAINER(link, piece, link);
        struct iovec *part = &first->unsent;
        int error = td_channel_send(channel, &part, &(size_t){1}, &(int){-1});
        if (error) {
            return error;
        }
        td_list_remove(link);
        free(first);
    }
    return 0;
}

void td_backlog_clear(td_list *backlog) {
    TD_LIST_EACH (link, backlog) {
        free(TD_CONTAINER(link, piece, link));
    }
    td_list_init(backlog);
}
