#include "client/cli/fragment.h"

#include "client/cli/command.h"
#include "client/cli/literal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The daemon's limit on a message. */
enum { MOST_MEBIBYTES = 64 };

td_status check_keys(const json_t *object, const char *keys) {
    const char *key;
    const json_t *value;
    if (!json_is_object(object)) {
        return unexpected(object, "an object");
    }
    json_object_foreach ((json_t *)object, key, value) {
        if (!is_choice(keys, key)) {
            return failure(TD_INVALID_ARGUMENT, "unknown key \"%s\"; the keys are: %s", key, keys);
        }
    }
    return TD_OK;
}

static td_status copy_file(const char *path, FILE *copy) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!file) {
        return failure(TD_INVALID_ARGUMENT, "%s", strerror(errno));
    }
    char block[1 << 16];
    size_t total = 0, most = (size_t)MOST_MEBIBYTES << 20;
    while (total <= most && !feof(file) && !ferror(file)) {
        total += fwrite(block, 1, fread(block, 1, sizeof block, file), copy);
    }
    td_status status = TD_OK;
    if (ferror(file)) {
        status = failure(TD_INVALID_ARGUMENT, "%s", strerror(errno));
    } else if (total > most) {
        status = failure(TD_RESOURCE_EXHAUSTED,
                         "a graph may have %d MiB: put large tensors in the daemon, and feed them",
                         MOST_MEBIBYTES);
    }
    if (file != stdin) {
        fclose(file);
    }
    return status;
}

static td_status read_step(const json_t *document, json_t *step) {
    const json_t *feeds = json_object_get(document, "feeds");
    if (feeds && json_object_update(json_object_get(step, "feeds"), (json_t *)feeds) != 0) {
        return unexpected(feeds, "an object for \"feeds\"");
    }
    for (int i = 0; i < 2; i++) {
        const char *key = i ? "targets" : "fetches";
        const json_t *names = json_object_get(document, key);
        bool is_valid = !names || json_is_array(names);
        for (size_t j = 0; j < json_array_size(names); j++) {
            is_valid &= json_is_string(json_array_get(names, j));
        }
        if (!is_valid) {
            return failure(unexpected(names, "a list of names"), "%s: %s", key, failure_message());
        }
        json_array_extend(json_object_get(step, key), (json_t *)names);
    }
    return TD_OK;
}

static td_status encode(td_session *session, const json_t *document, json_t *step,
                        FILE *graph_def) {
    if (json_object_get(document, "node")) {
        return encode_graph_def(document, graph_def);
    }
    TD_TRY(check_keys(document, "nodes feeds fetches targets"));
    TD_TRY(encode_nodes(session, json_object_get(document, "nodes"), json_object_get(step, "feeds"),
                        graph_def));
    return read_step(document, step);
}

static td_status import_json(td_session *session, const char *text, size_t size, td_graph *graph,
                             json_t *step) {
    json_error_t error;
    json_t *document = json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!document) {
        bool is_special = strstr(error.text, "'NaN'") || strstr(error.text, "Infinity'");
        return failure(TD_INVALID_ARGUMENT, "line %d, column %d: %s%s", error.line, error.column,
                       error.text, is_special ? "; put it in quotes" : "");
    }
    builder graph_def;
    builder_start(&graph_def);
    td_status status = encode(session, document, step, graph_def.file);
    char *bytes = builder_finish(&graph_def);
    if (status == TD_OK) {
        status = td_graph_import(graph, bytes, graph_def.size);
    }
    free(bytes);
    json_decref(document);
    return status;
}

/* A GraphDef can start as JSON does, with a newline and a brace: the tag of a node, and a length of
 * 123. But it goes on to control characters, which JSON cannot have. */
static bool is_text(const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        if ((unsigned char)bytes[i] < ' ' && (!bytes[i] || !strchr("\t\n\r", bytes[i]))) {
            return false;
        }
    }
    return true;
}

static td_status import(td_session *session, const char *bytes, size_t size, td_graph *graph,
                        json_t *step) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(bytes, "\xff\xfe", 2) == 0 || strncmp(bytes, "\xfe\xff", 2) == 0) {
        return failure(TD_INVALID_ARGUMENT, "it is UTF-16 or UTF-32: save it as UTF-8");
    }
    if (!is_text(bytes, size)) {
        return td_graph_import(graph, bytes, size);
    }
    size_t skipped = strncmp(bytes, byte_order_mark, 3) == 0 ? 3 : 0;
    const char *start = bytes + skipped + strspn(bytes + skipped, " \t\r\n");
    if (!*start) {
        return failure(TD_INVALID_ARGUMENT, "it is empty");
    }
    if (strncmp(start, "node", strlen("node")) == 0) {
        return failure(TD_INVALID_ARGUMENT,
                       "it is in protobuf's text format: write the graph with as_text=False");
    }
    return import_json(session, bytes + skipped, size - skipped, graph, step);
}

td_status load_fragment(td_session *session, const char *path, td_graph *graph, json_t **out_step) {
    *out_step = json_pack("{s:{}, s:[], s:[]}", "feeds", "fetches", "targets");
    builder contents;
    builder_start(&contents);
    td_status status = copy_file(path, contents.file);
    char *bytes = builder_finish(&contents);
    if (status == TD_OK) {
        status = import(session, bytes, contents.size, graph, *out_step);
    }
    free(bytes);
    return status == TD_OK ? TD_OK : failure(status, "%s: %s", path, failure_message());
}
