/* A handle is too long for a table, so a terminal shows only its ID, the part between the
 * semicolons. tensorctl takes an ID wherever it takes a handle. The caller frees each result. */
#pragma once

#include <tensord/tensord.h>

char *handle_id(const char *handle);

/* The text, but if it is a live handle's ID, alone or before a slice, with that handle instead. */
char *expand_id(td_session *session, const char *text);
