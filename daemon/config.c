#include "daemon/config.h"

#include "daemon/cgroup.h"
#include "daemon/config_file.h"
#include "kernels/device.h"
#include "proto/base/clock.h"
#include "proto/base/error.h"
#include "proto/base/list.h"
#include "proto/base/shape.h"
#include "proto/remote/link.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <uv.h>

enum { MAX_THREADS = 1024, HELP_COLUMN = 32 };

typedef struct option {
    const char *name;
    const char *argument; /* NULL if it takes none; PATH, DIR and FILE mark a path */
    const char *help;
    td_status (*parse)(const struct option *option, const char *text, void *field);
    size_t offset;
    long most; /* of a count */
} option;

static td_status parse_switch(const option *self, const char *text, void *field) {
    (void)self;
    *(bool *)field = !text || strcmp(text, "true") == 0; /* only a file gives it a value */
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

static td_status parse_grace(const option *self, const char *text, void *field) {
    TD_TRY(parse_seconds(self, text, field));
    return *(int64_t *)field >= TD_MIN_GRACE
               ? TD_OK
               : td_invalid("it must be at least %g seconds", (double)TD_MIN_GRACE / TD_SECOND);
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

static td_status parse_log_level(const option *self, const char *text, void *field) {
    (void)self;
    for (td_log_level level = TD_LOG_DEBUG; level <= TD_LOG_ERROR; level++) {
        if (strcasecmp(text, td_log_level_name(level)) == 0) {
            *(td_log_level *)field = level;
            return TD_OK;
        }
    }
    return td_invalid("\"%s\" is not debug, info, warning or error", text);
}

static td_status parse_log_format(const option *self, const char *text, void *field) {
    (void)self;
    bool is_json = strcasecmp(text, "json") == 0;
    if (!is_json && strcasecmp(text, "text") != 0) {
        return td_invalid("\"%s\" is not text or json", text);
    }
    *(td_log_format *)field = is_json ? TD_LOG_JSON : TD_LOG_TEXT;
    return TD_OK;
}

#define FIELD(name) offsetof(td_config, name)

static const option options[] = {
    {"config", "FILE", "read settings from a JSON object with these names; flags win", parse_text,
     FIELD(file)},
    {"socket", "PATH", "where to listen (default: $TENSORD_ADDRESS, then a private socket)",
     parse_text, FIELD(socket)},
    {"socket-group", "GROUP", "also admit that group's members (default: only this user and root)",
     parse_text, FIELD(socket_group)},
    {"files-root", "DIR", "the folder that checkpoints and other file ops may use (default: off)",
     parse_text, FIELD(files_root)},
    {"state-dir", "DIR", "save all that is named there, and restore it at start (default: off)",
     parse_text, FIELD(state_dir)},
    {"snapshot-interval", "SECONDS", "how often to save it; 0 for only when asked (default: 300)",
     parse_seconds, FIELD(snapshot_interval)},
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
    {"listen", "HOST:PORT", "also serve remote clients there (default: off)", parse_text,
     FIELD(remote.listen)},
    {"token-file", "FILE", "the token that they must have; see `tensorctl credentials`", parse_text,
     FIELD(remote.token_file)},
    {"read-token-file", "FILE", "a second token, which can inspect and fetch but change nothing",
     parse_text, FIELD(remote.read_token_file)},
    {"tls-cert", "FILE", "the certificate chain to show them, in PEM", parse_text,
     FIELD(remote.tls_cert)},
    {"tls-key", "FILE", "its private key", parse_text, FIELD(remote.tls_key)},
    {"listen-insecure", NULL, "allow a --listen address that is not loopback without TLS",
     parse_switch, FIELD(remote.is_insecure)},
    {"grpc", "HOST:PORT", "also serve TensorFlow clients there (default: off)", parse_text,
     FIELD(grpc)},
    {"grpc-insecure", NULL, "allow a --grpc address that is not loopback: it admits everyone",
     parse_switch, FIELD(grpc_insecure)},
    {"grpc-grace", "SECONDS",
     "how long a TensorFlow session outlives its connection (default: 300)", parse_seconds,
     FIELD(grpc_grace)},
    {"listen-grace", "SECONDS",
     "how long a remote session outlives the last word from its client (default: 30)", parse_grace,
     FIELD(listen_grace)},
    {"peers", "FILE", "a JSON list of the daemons that it may pull from (default: none)",
     parse_text, FIELD(peers)},
    {"share-default-container", NULL,
     "let TensorFlow sessions share variables that are in no container", parse_switch,
     FIELD(share_default_container)},
    {"exit-when-idle", "SECONDS",
     "exit after that long with no sessions, pins or names (default: never)", parse_seconds,
     FIELD(idle_limit)},
    {"metrics", "HOST:PORT", "serve /metrics and /healthz over HTTP there (default: off)",
     parse_text, FIELD(metrics)},
    {"log-level", "LEVEL", "debug, info, warning or error (default: info)", parse_log_level,
     FIELD(log_level)},
    {"log-format", "FORMAT", "text or json (default: text)", parse_log_format, FIELD(log_format)},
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
                       .snapshot_interval = 300 * TD_SECOND,
                       .grpc_grace = 300 * TD_SECOND,
                       .listen_grace = 30 * TD_SECOND,
                       .log_level = TD_LOG_INFO,
                       .idle_limit = TD_NEVER};
}

/* ---- Flags ---- */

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

static td_status apply_flags(int count, char *const *arguments, td_config *config) {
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
        TD_TRY(td_annotate(found->parse(found, text, (char *)config + found->offset), "--%s",
                           found->name));
    }
    return TD_OK;
}

/* ---- The file ---- */

static bool is_only_a_flag(const option *self) {
    return self->offset == FIELD(file) || self->offset == FIELD(wants_help) ||
           self->offset == FIELD(wants_version);
}

static bool is_path(const option *self) {
    return strcmp(self->argument, "PATH") == 0 || strcmp(self->argument, "DIR") == 0 ||
           strcmp(self->argument, "FILE") == 0;
}

/* Whether `key` is the name with other case or punctuation: "memory_limit", "--memoryLimit". */
static bool resembles(const char *key, const char *name) {
    for (;; key++, name++) {
        key += strspn(key, "-_ ");
        name += strspn(name, "-");
        if (!*name || tolower((unsigned char)*key) != *name) {
            return !*name && !*key;
        }
    }
}

static td_status find_key(const char *key, const option **out_option) {
    for (const option *at = options; at < options + TD_LENGTH(options); at++) {
        if (!resembles(key, at->name)) {
            continue;
        }
        *out_option = at;
        return is_only_a_flag(at) ? td_invalid("\"%s\" is only for the command line", key)
               : strcmp(key, at->name) == 0
                   ? TD_OK
                   : td_invalid("unknown key \"%s\": write \"%s\"", key, at->name);
    }
    return td_invalid("unknown key \"%s\"", key);
}

static td_status check_type(const option *self, const json_t *value) {
    bool is_number =
        self->parse == parse_count || self->parse == parse_seconds || self->parse == parse_fraction;
    bool is_either = self->parse == parse_size || self->offset == FIELD(socket_group);
    bool fits = !self->argument ? json_is_boolean(value)
                                : (json_is_number(value) && (is_number || is_either)) ||
                                      (json_is_string(value) && !is_number);
    const char *wanted = !self->argument ? "true or false"
                         : is_number     ? "a number"
                         : is_either     ? "a string or a number"
                                         : "a string";
    return fits ? TD_OK
                : td_invalid("it takes %s, not %s", wanted, td_config_file_type_name(value));
}

/* Each value becomes the text that its flag would take, and the settings keep that text. */
static td_status apply_setting(const option *self, json_t *value, td_config *config) {
    TD_TRY(check_type(self, value));
    if (!json_is_string(value)) {
        value = td_config_file_spell(value);
        if (json_object_set_new(config->settings, self->name, value) != 0) {
            return td_out_of_memory();
        }
    } else if (is_path(self)) {
        TD_TRY(td_config_file_anchor(config->file, value));
    }
    return self->parse(self, json_string_value(value), (char *)config + self->offset);
}

static td_status apply_file(td_config *config) {
    TD_TRY(td_config_file_read(config->file, &config->settings));
    const char *key;
    json_t *value;
    json_object_foreach (config->settings, key, value) {
        const option *found;
        TD_TRY(find_key(key, &found));
        TD_TRY(td_annotate(apply_setting(found, value, config), "\"%s\"", key));
    }
    return TD_OK;
}

/* The flags are applied twice: first to find the file, and then to override it. */
td_status td_config_parse(int count, char *const *arguments, td_config *out_config) {
    *out_config = defaults();
    TD_TRY(apply_flags(count, arguments, out_config));
    if (out_config->wants_help) {
        return TD_OK;
    }
    if (out_config->file) {
        td_status status = td_annotate(apply_file(out_config), "%s", out_config->file);
        TD_TRY(apply_flags(count, arguments, out_config));
        TD_TRY(status);
    }
    return td_remote_options_check(&out_config->remote);
}

void td_config_deinit(td_config *config) {
    json_decref(config->settings);
}

void td_config_print_help(FILE *stream) {
    fputs("Usage: tensord [OPTION]...\n\n"
          "Keeps tensors, and runs graphs on them, for other processes. It stays in the\n"
          "foreground until SIGTERM, Ctrl-C or `tensorctl stop`.\n\n",
          stream);
    for (const option *at = options; at < options + TD_LENGTH(options); at++) {
        int width = fprintf(stream, "  --%s %s", at->name, at->argument ? at->argument : "");
        fprintf(stream, "%*s%s\n", HELP_COLUMN - width, "", at->help);
    }
}
