/* How ls shows an entry: which of its three tables it goes in, and its cells there. */
#pragma once

#include "client/cli/grid.h"

#include <tensord/inspect.h>

typedef enum section { RESIDENT, RESOURCES, MAPPED, SECTION_COUNT } section;

section section_of(const td_entry_info *entry);
void section_grid_init(grid *layout, section which);

/* The cells, escaped, with a tab after each. The caller frees it. `brief` shortens handles to their
 * IDs, and lists fewer holders. */
char *row_text(const td_entry_info *entry, bool brief);
