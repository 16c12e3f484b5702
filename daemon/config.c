#include "daemon/config.h"

#include "daemon/cgroup.h"
#include "kernels/device.h"
#include "proto/base/clock.h"
#include "proto/base/error.h"
#include "proto/base/list.h"
#include "proto/base/shape.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <uv.h>

enum { MAX_THREADS = 1024 };

typedef struct option {
    const char *name;
    const char *argument; /* NULL if it takes none */
    const char *help;
    td_status (*parse)(const struct option *option, const char *text, void *field);
    size_t offset;
    long most; /* of a count */
} option;

static td_status parse_switch(const option *self, const char *text, void *field) {
    (void)self;
    (void)text;
    *(bool *)field = true;
    return TD_OK;
}

static td_status parse_text(const option *self, const char *text, void *field) {
    *(const char **)field = text;
    return *text ? TD_OK : td_invalid("%s cannot be empty", self->argument);
}

static td_status parse_count(const option *self, const char *text, void *field) {
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > self->most) {
        return td_invalid("\"%s\" is not a whole number from 1 to %ld", text, self->most);
    }
    *(int *)field = (int)count;
    return TD_OK;
}

static td_status parse_size(const option *self, const char *text, void *field) {
    (void)self;
    static const char prefixes[] = "KMGT";
    char *unit;
    double size = strtod(text, &unit);
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        size *= (double)((size_t)1 << 10 * (prefix - prefixes + 1));
        unit += 1 + (unit[1] == 'i');
    }
    if (!(size >= 1 && size <= (double)TD_MAX_COUNT) || (*unit && strcasecmp(unit, "B") != 0)) {
        return td_invalid("\"%s\" is not a size such as 512M or 1.5GiB", text);
    }
    *(size_t *)field = (size_t)size;
    return TD_OK;
}

static td_status parse_seconds(const option *self, const char *text, void *field) {
    (void)self;
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0 && seconds <= 1e9)) {
        return td_invalid("\"%s\" is not a number of seconds", text);
    }
    *(int64_t *)field = (int64_t)(seconds * TD_SECOND);
    return TD_OK;
}

static td_status parse_fraction(const option *self, const char *text, void *field) {
    (void)self;
    char *end;
    double fraction = strtod(text, &end);
    if (*end || !(fraction > 0 && fraction <= 1)) {
        return td_invalid("\"%s\" is not a number above 0 and at most 1", text);
    }
    *(double *)field = fraction;
    return TD_OK;
}

#define FIELD(name) offsetof(td_config, name)

static const option options[] = {
    {"socket", "PATH", "where to listen (default: $TENSORD_ADDRESS, then a private socket)",
     parse_text, FIELD(socket)},
    {"files-root", "DIR", "the folder that checkpoints and other file ops may use (default: off)",
     parse_text, FIELD(files_root)},
    {"memory-limit", "SIZE", "most bytes of tensors; K, M, G, T are powers of 1024 (default: 80%)",
     parse_size, FIELD(memory_limit)},
    {"session-memory-limit", "SIZE", "most bytes that one session may allocate (default: no limit)",
     parse_size, FIELD(session_memory_limit)},
    {"session-handle-limit", "N", "most handles that one session may hold (default: no limit)",
     parse_count, FIELD(session_handle_limit), INT32_MAX},
    {"session-graph-limit", "SIZE", "most bytes of one session's graphs (default: no limit)",
     parse_size, FIELD(session_graph_limit)},
    {"gpu-memory-fraction", "F", "most of each GPU's memory to take, as needed (default: 0.9)",
     parse_fraction, FIELD(gpu_memory_fraction)},
    {"threads", "N", "compute threads (default: one for each usable core)", parse_count,
     FIELD(threads), MAX_THREADS},
    {"cpu-devices", "N", "logical CPU devices (default: 1)", parse_count, FIELD(cpu_devices),
     TD_MAX_CPU_DEVICES},
    {"grpc", "HOST:PORT", "also serve TensorFlow clients there (default: off)", parse_text,
     FIELD(grpc)},
    {"grpc-insecure", NULL, "allow a --grpc address that is not loopback: it admits everyone",
     parse_switch, FIELD(grpc_insecure)},
    {"grpc-grace", "SECONDS",
     "how long a TensorFlow session outlives its connection (default: 300)", parse_seconds,
     FIELD(grpc_grace)},
    {"share-default-container", NULL,
     "let TensorFlow sessions share variables that are in no container", parse_switch,
     FIELD(share_default_container)},
    {"exit-when-idle", "SECONDS",
     "exit after that long with no sessions, pins or names (default: never)", parse_seconds,
     FIELD(idle_limit)},
    {"version", NULL, "print the version", parse_switch, FIELD(wants_version)},
    {"help", NULL, "print this text", parse_switch, FIELD(wants_help)},
};

static td_config defaults(void) {
    uint64_t memory = uv_get_total_memory(), allowed = td_cgroup_memory_limit("");
    memory = allowed < memory ? allowed : memory;
    cpu_set_t cores;
    int threads = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return (td_config){.memory_limit = memory / 5 * 4,
                       .gpu_memory_fraction = 0.9,
                       .threads = threads,
                       .cpu_devices = 1,
                       .grpc_grace = 300 * TD_SECOND,
                       .idle_limit = TD_NEVER};
}

static const option *find_option(const char *word) {
    size_t size = strcspn(word, "=");
    for (size_t i = 0; strncmp(word, "--", 2) == 0 && i < TD_LENGTH(options); i++) {
        if (size == 2 + strlen(options[i].name) &&
            strncmp(word + 2, options[i].name, size - 2) == 0) {
            return &options[i];
        }
    }
    return NULL;
}

td_status td_config_parse(int count, char *const *arguments, td_config *out_config) {
    *out_config = defaults();
    for (int i = 1; i < count; i++) {
        const option *found = find_option(strcmp(arguments[i], "-h") ? arguments[i] : "--help");
        if (!found) {
            return td_invalid("unknown option \"%s\"", arguments[i]);
        }
        const char *text = strchr(arguments[i], '=');
        text = text ? text + 1 : found->argument && i + 1 < count ? arguments[++i] : NULL;
        if (!text != !found->argument) {
            return td_invalid("--%s takes %s", found->name, text ? "no value" : found->argument);
        }
        TD_TRY(td_annotate(found->parse(found, text, (char *)out_config + found->offset), "--%s",
                           found->name));
    }
    return TD_OK;
}

void td_config_print_help(FILE *stream) {
    fputs("Usage: tensord [OPTION]...\n\n"
          "Keeps tensors, and runs graphs on them, for other processes. It stays in the\n"
          "foreground until SIGTERM, Ctrl-C or `tensorctl stop`.\n\n",
          stream);
    for (const option *at = options; at < options + TD_LENGTH(options); at++) {
        int width = fprintf(stream, "  --%s %s", at->name, at->argument ? at->argument : "");
        fprintf(stream, "%*s%s\n", 29 - width, "", at->help);
    }
}
