/* Parts of a tensor, cut out by the daemon on the tensor's own device. */
#pragma once

#include <tensord/tensord.h>

/* `index` is what NumPy takes between brackets: numbers, ranges, "..." and None. The result has a
 * handle, and the caller releases it. */
TD_CHECKED td_status slice_tensor(td_session *session, td_tensor *tensor, const char *index,
                                  td_tensor **out_slice);

/* All that print_values shows of a tensor that it elides, and one position more in each dimension
 * that is cut, to stand for the rest. */
TD_CHECKED td_status fetch_edges(td_session *session, td_tensor *tensor, td_tensor **out_edges);

/* A graph on the tensor's device, with a placeholder to feed the tensor to. */
TD_CHECKED td_status graph_beside(td_session *session, const td_tensor *tensor,
                                  td_graph **out_graph, td_feed *out_feed);
