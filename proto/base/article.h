#pragma once

#include <string.h>

/* "a" or "an", for a message that names a kind of thing. */
static inline const char *td_article(const char *noun) {
    return strspn(noun, "aeiou") ? "an" : "a";
}
