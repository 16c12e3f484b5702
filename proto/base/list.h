/* Intrusive circular lists, and the way back from a member to its container. No locking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define TD_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define TD_LENGTH(array) (sizeof(array) / sizeof *(array))

/* Both a list's head and an element's link. An unlinked element is an empty list. */
typedef struct td_list {
    struct td_list *previous, *next;
} td_list;

static inline void td_list_init(td_list *list) {
    list->previous = list->next = list;
}

static inline bool td_list_is_empty(const td_list *list) {
    return list->next == list;
}

static inline void td_list_append(td_list *list, td_list *link) {
    *link = (td_list){list->previous, list};
    list->previous->next = link;
    list->previous = link;
}

static inline void td_list_remove(td_list *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
    td_list_init(link);
}

/* Unlinks and returns the first element's link, or NULL. */
static inline td_list *td_list_pop(td_list *list) {
    td_list *first = list->next;
    if (first == list) {
        return NULL;
    }
    list->next = first->next;
    first->next->previous = list;
    td_list_init(first);
    return first;
}

/* Declares `link` and points it at each element's link. The body may remove that element. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define TD_LIST_EACH(link, list)                                                                   \
    for (td_list *link = (list)->next, *link##_next = link->next; link != (list);                  \
         link = link##_next, link##_next = link->next)
/* NOLINTEND(bugprone-macro-parentheses) */
