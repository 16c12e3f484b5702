/* What tensorctl sessions and top both say of a session. */
#pragma once

#include "client/cli/json.h"

json_t *session_json(const td_session_info *session);

/* A cell that is empty for 0. */
char *id_text(uint64_t id);
