#include "tests/cuda/standin/driver/settings.h"

#include "tests/cuda/standin/control.h"
#include "tests/cuda/standin/exports.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int standin_setting(const char *variable, int otherwise) {
    const char *text = getenv(variable);
    if (!text) {
        return otherwise;
    }
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0 || value > INT_MAX) {
        standin_abort("%s=\"%s\" is not a count", variable, text);
    }
    return (int)value;
}

static bool locate(const char *name, int gpu_number, char out_path[PATH_MAX]) {
    const char *folder = getenv(STANDIN_CONTROL);
    return folder && snprintf(out_path, PATH_MAX, "%s/%s%d", folder, name, gpu_number) < PATH_MAX;
}

bool standin_is_injected(const char *name, int gpu_number) {
    char path[PATH_MAX];
    return locate(name, gpu_number, path) && access(path, F_OK) == 0;
}

void standin_announce(const char *name, int gpu_number) {
    char path[PATH_MAX];
    int file = locate(name, gpu_number, path) ? open(path, O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file >= 0) {
        close(file);
    }
}
