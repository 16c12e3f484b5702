/* A tensor's elements in this process: on the heap, or pinned in an arena or on a GPU. They keep no
 * hold and no session, so a view is just a reference to them. Any thread. */
#pragma once

#include "client/lib/arguments.h"
#include "client/lib/exchange.h"

typedef struct td_contents {
    atomic_size_t references;
    td_layout layout;
    const void *data;
    td_pin pin;
    struct td_contents *original; /* whose pages `data` maps privately, or NULL */
    max_align_t heap[];
} td_contents;

/* With `heap_size` undefined bytes at `data`. */
TD_CHECKED td_status td_contents_create(const td_layout *layout, size_t heap_size,
                                        td_contents **out_contents);
/* A copy on the heap, with the bytes of any strings. */
TD_CHECKED td_status td_contents_copy(const td_layout *layout, const void *data,
                                      td_contents **out_contents);
/* Those of a tensor in the exchange's reply, whose pin it takes. */
TD_CHECKED td_status td_contents_from_reply(td_exchange *exchange, Td__Tensor *message,
                                            td_contents **out_contents);
/* Reads all the parcels among these tensors of the reply at once, which saves a round trip for
 * each. `out_contents` has `count` NULLs, and keeps those for the other tensors. */
TD_CHECKED td_status td_contents_from_parcels(td_exchange *exchange, Td__Tensor *const *messages,
                                              size_t count, td_contents **out_contents);
/* Writable contents that start equal to `original`, which holds no strings. */
TD_CHECKED td_status td_contents_make_private(td_contents *original, td_contents **out_contents);

/* Takes the reference. */
td_view td_contents_view(td_contents *contents);

td_contents *td_contents_retain(td_contents *contents);
/* Accepts NULL. */
void td_contents_release(td_contents *contents);
/* Before the only release: returns any pin to the reply's region that it came from. Accepts NULL.
 */
void td_contents_give_back(td_contents *contents, Td__Region *region);

/* Checks the dtype and shape of a tensor in a reply. */
TD_CHECKED td_status td_layout_from_reply(td_layout *layout, const Td__Tensor *message);
