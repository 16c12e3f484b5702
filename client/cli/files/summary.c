#include "client/cli/files/summary.h"

#include "client/cli/json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void print_summary(const invocation *call, const summary *done, const char *verb,
                   const char *preposition) {
    if (call->json) {
        print_json(json_pack("{s:s, s:o, s:o, s:o, s:s, s:o, s:o}", "kind",
                             done->version ? "bundle" : "tensor", "name", text_json(done->name),
                             "version", done->version ? count_json(done->version) : json_null(),
                             "file", text_json(done->path), "format", format_name(done->format),
                             "tensor_count", count_json(done->tensor_count), "bytes",
                             count_json(done->bytes)));
        return;
    }
    char *name = escaped(done->name, strlen(done->name), false);
    char *path = escaped(done->path, strlen(done->path), false), *size = size_text(done->bytes);
    printf("%s %s", verb, name);
    if (done->version) {
        printf(" v%" PRIu64, done->version);
    }
    printf(" %s %s: %zu tensor%s, %s\n", preposition, path, done->tensor_count,
           done->tensor_count == 1 ? "" : "s", size);
    free(size);
    free(path);
    free(name);
}

td_status within_file(td_status status, const char *path, const char *stream) {
    if (status == TD_OK) {
        return TD_OK;
    }
    return failure(status, "%s: %s", strcmp(path, "-") == 0 ? stream : path, failure_message());
}
