#include "client/cli/trace_file.h"

#include "client/cli/command.h"
#include "client/cli/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static td_status cannot_write(const trace_file *out) {
    return failure(TD_FAILED_PRECONDITION, "cannot write %s: %s", out->path, strerror(errno));
}

td_status trace_file_open(const char *path, trace_file *out) {
    if (strcmp(path, "-") == 0) {
        *out = (trace_file){.file = stdout};
        return TD_OK;
    }
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    *out = (trace_file){path, .is_new = descriptor >= 0};
    if (descriptor < 0 && errno == EEXIST) {
        descriptor = open(path, O_WRONLY | O_CLOEXEC);
    }
    if (descriptor < 0) {
        return cannot_write(out);
    }
    out->file = allocated(fdopen(descriptor, "w"));
    return TD_OK;
}

static td_status replace_contents(const trace_file *out, const td_trace *trace) {
    if (out->path && ftruncate(fileno(out->file), 0) != 0 && errno != EINVAL) { /* as for a pipe */
        return cannot_write(out);
    }
    return td_trace_write_json(trace, out->file);
}

td_status trace_file_close(const trace_file *out, td_status status, const td_trace *trace) {
    status = status == TD_OK ? replace_contents(out, trace) : status;
    if (!out->path) {
        return status;
    }
    if (fclose(out->file) != 0 && status == TD_OK) {
        status = cannot_write(out);
    }
    if (status != TD_OK && out->is_new) {
        unlink(out->path);
    }
    return status;
}
