#include "daemon/cgroup.h"

#include <ctype.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNLIMITED UINT64_MAX

typedef struct lines {
    FILE *file; /* NULL if it cannot be read, which is like its being empty */
    char *text;
    size_t capacity;
} lines;

static lines open_lines(const char *folder, const char *name) {
    char path[PATH_MAX];
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path;
    return (lines){fits ? fopen(path, "re") : NULL};
}

static char *next_line(lines *self) {
    if (!self->file || getline(&self->text, &self->capacity, self->file) < 0) {
        return NULL;
    }
    self->text[strcspn(self->text, "\n")] = '\0';
    return self->text;
}

static void close_lines(lines *self) {
    if (self->file) {
        fclose(self->file);
    }
    free(self->text);
}

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* The number that follows `key` at the start of a line. "max" is not one. */
static uint64_t read_limit(const char *folder, const char *name, const char *key) {
    uint64_t limit = UNLIMITED;
    size_t size = strlen(key);
    lines file = open_lines(folder, name);
    for (const char *line; (line = next_line(&file));) {
        if (strncmp(line, key, size) == 0 && isdigit((unsigned char)line[size])) {
            limit = strtoull(line + size, NULL, 10);
        }
    }
    close_lines(&file);
    return limit;
}

/* Past memory.high a process is slowed to a crawl, since its tensors cannot be dropped as a cache
 * can. Version 1 also tells the limit of ancestors that a container does not see. */
static uint64_t limit_of_group(const char *folder, bool is_unified) {
    return is_unified
               ? least(read_limit(folder, "memory.max", ""), read_limit(folder, "memory.high", ""))
               : least(read_limit(folder, "memory.limit_in_bytes", ""),
                       read_limit(folder, "memory.stat", "hierarchical_memory_limit "));
}

/* Whether a list with commas has the word "memory". Spoils the list. */
static bool lists_memory(char *list) {
    for (const char *word; (word = strsep(&list, ","));) {
        if (strcmp(word, "memory") == 0) {
            return true;
        }
    }
    return false;
}

/* mountinfo writes a space, a tab, a newline or a backslash as \ooo. */
static char *unescape(char *text) {
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return text;
}

typedef struct mount {
    const char *top; /* the group that it shows at `point` */
    const char *point;
} mount;

/* A line is "ID PARENT DEVICE TOP POINT OPTIONS [TAG]... - TYPE SOURCE OPTIONS". False unless it is
 * of the hierarchy that is wanted. */
static bool parse_mount(char *line, bool is_unified, mount *out_mount) {
    char *tail = strstr(line, " - "), *fields[5];
    if (!tail) {
        return false;
    }
    *tail = '\0';
    tail += strlen(" - ");
    for (int i = 0; i < 5; i++) {
        fields[i] = strsep(&line, " ");
    }
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    if (!line || strcmp(type, is_unified ? "cgroup2" : "cgroup") != 0) {
        return false;
    }
    *out_mount = (mount){unescape(fields[3]), unescape(fields[4])};
    return is_unified || lists_memory(tail);
}

static bool is_outside_namespace(const char *group) {
    return strcmp(group, "/..") == 0 || strncmp(group, "/../", strlen("/../")) == 0;
}

/* Of `group` and its ancestors, as far as the mount shows them. */
static uint64_t limit_under(const char *root, mount where, const char *group, bool is_unified) {
    size_t shared = strcmp(where.top, "/") == 0 ? 0 : strlen(where.top);
    char folder[PATH_MAX];
    if (strncmp(group, where.top, shared) != 0 || (group[shared] && group[shared] != '/') ||
        is_outside_namespace(group + shared) ||
        snprintf(folder, sizeof folder, "%s%s%s", root, where.point, group + shared) >=
            (int)sizeof folder) {
        return UNLIMITED;
    }
    char *below = folder + strlen(root) + strlen(where.point);
    uint64_t limit = limit_of_group(folder, is_unified);
    for (char *slash; (slash = strrchr(below, '/'));) {
        *slash = '\0';
        limit = least(limit, limit_of_group(folder, is_unified));
    }
    return limit;
}

static uint64_t limit_in_hierarchy(const char *root, const char *group, bool is_unified) {
    uint64_t limit = UNLIMITED;
    lines mounts = open_lines(root, "proc/self/mountinfo");
    for (char *line; (line = next_line(&mounts));) {
        mount where;
        if (parse_mount(line, is_unified, &where)) {
            limit = least(limit, limit_under(root, where, group, is_unified));
        }
    }
    close_lines(&mounts);
    return limit;
}

/* A line is "ID:CONTROLLERS:GROUP", with no controllers for version 2. */
uint64_t td_cgroup_memory_limit(const char *root) {
    uint64_t limit = UNLIMITED;
    lines groups = open_lines(root, "proc/self/cgroup");
    for (char *line; (line = next_line(&groups));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        bool is_unified = line && !*controllers;
        if (is_unified || (line && lists_memory(controllers))) {
            limit = least(limit, limit_in_hierarchy(root, line, is_unified));
        }
    }
    close_lines(&groups);
    return limit;
}
