/* Comparing strings, which may hold zeros, and may have no data if they are empty. */
#pragma once

#include "handles/value.h"

#include <string.h>

static inline bool td_string_equal(td_string a, td_string b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool td_string_is(td_string text, const char *word) {
    return td_string_equal(text, (td_string){word, strlen(word)});
}

/* In the order of a dictionary. */
static inline int td_string_compare(td_string a, td_string b) {
    size_t common = a.size < b.size ? a.size : b.size;
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}
