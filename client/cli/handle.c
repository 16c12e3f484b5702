#include "client/cli/handle.h"

#include "client/cli/text.h"

#include <stdlib.h>
#include <string.h>

#define HEX_DIGITS "0123456789abcdef"

enum { DAEMON_DIGITS = 12 };

char *handle_id(const char *handle) {
    const char *start = strchr(handle, ';');
    start = start ? start + 1 : handle;
    return allocated(strndup(start, strcspn(start, ";")));
}

/* Of the ID that the text starts with, or 0. */
static size_t id_length(const char *text) {
    if (strspn(text, HEX_DIGITS) != DAEMON_DIGITS || text[DAEMON_DIGITS] != '-') {
        return 0;
    }
    size_t length = DAEMON_DIGITS + 1 + strspn(text + DAEMON_DIGITS + 1, HEX_DIGITS);
    return !text[length] || text[length] == '[' ? length : 0;
}

typedef struct id_search {
    const char *text;
    size_t length;
    char *expanded;
} id_search;

static td_status match_id(void *context, const td_entry_info *entry) {
    id_search *search = context;
    const char *mark = strchr(entry->handle, ';');
    if (strcmp(entry->name, search->text) == 0) { /* a name that only looks like an ID */
        free(search->expanded);
        search->expanded = NULL;
        return TD_CANCELLED;
    }
    if (!search->expanded && mark && strncmp(mark + 1, search->text, search->length) == 0 &&
        mark[1 + search->length] == ';') {
        search->expanded = formatted("%s%s", entry->handle, search->text + search->length);
    }
    return TD_OK;
}

char *expand_id(td_session *session, const char *text) {
    id_search search = {text, id_length(text)};
    /* If the listing fails, so will the command, which then says why. */
    if (search.length && td_list_entries(session, match_id, &search) == TD_OK && search.expanded) {
        return search.expanded;
    }
    free(search.expanded);
    return formatted("%s", text);
}
