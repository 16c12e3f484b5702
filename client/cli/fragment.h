/* A graph in a file: a binary GraphDef, protobuf's JSON for one, or tensorctl's own JSON. Both
 * kinds of JSON are turned into the first. docs/tensorctl.md describes them. */
#pragma once

#include "client/cli/json.h"

/* Adds the file's nodes to the graph; "-" is standard input. `out_step` gets an object, also after
 * a failure, with the "feeds", "fetches" and "targets" that the file has, if it has any. */
TD_CHECKED td_status load_fragment(td_session *session, const char *path, td_graph *graph,
                                   json_t **out_step);

/* Of tensorctl's own form. It adds to `feeds` the resident tensors that nodes stand for. */
TD_CHECKED td_status encode_nodes(td_session *session, const json_t *nodes, json_t *feeds,
                                  FILE *graph_def);

/* Of protobuf's JSON. */
TD_CHECKED td_status encode_graph_def(const json_t *document, FILE *graph_def);

/* Fails, naming it, if the object has a key that is not among the space-separated ones. */
TD_CHECKED td_status check_keys(const json_t *object, const char *keys);
