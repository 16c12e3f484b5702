#include "tests/cuda/standin/driver/image.h"

#include "tests/cuda/standin/driver/call.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef struct registered {
    struct registered *next;
    void *library;
    size_t size;
    char bytes[];
} registered;

static registered *compiled_at_run_time;

static void *load(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        standin_abort("cannot load kernels for the host: %s", dlerror());
    }
    return library;
}

void standin_register_image(const void *image, size_t size, const char *path) {
    registered *entry = standin_allocate(sizeof *entry + size);
    entry->library = load(path);
    entry->size = size;
    memcpy(entry->bytes, image, size);
    standin_lock();
    entry->next = compiled_at_run_time;
    compiled_at_run_time = entry;
    standin_unlock();
}

/* An image comes with no size, so these stop at the first difference, unlike memcmp. */
static bool starts_with(const char *image, const char *bytes, size_t size) {
    size_t same = 0;
    while (same < size && image[same] == bytes[same]) {
        same++;
    }
    return same == size;
}

static bool starts_with_file(const char *image, const char *path) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return false;
    }
    char piece[4096];
    size_t size, same = 0;
    while ((size = fread(piece, 1, sizeof piece, file)) && starts_with(image + same, piece, size)) {
        same += size;
    }
    fclose(file);
    return same > 0 && size == 0;
}

/* The build leaves NAME.fatbin in one folder, and NAME.so in another. */
static void *find_built(const void *image) {
    glob_t fatbins = {0};
    glob(STANDIN_FATBIN_FOLDER "/*.fatbin", 0, NULL, &fatbins);
    void *library = NULL;
    for (size_t i = 0; !library && i < fatbins.gl_pathc; i++) {
        if (starts_with_file(image, fatbins.gl_pathv[i])) {
            const char *name = basename(fatbins.gl_pathv[i]);
            char path[PATH_MAX];
            snprintf(path, sizeof path, STANDIN_FOLDER "/%.*s.so", (int)strcspn(name, "."), name);
            library = load(path);
        }
    }
    globfree(&fatbins);
    return library;
}

void *standin_host_module_of(const void *image) {
    for (const registered *entry = compiled_at_run_time; entry; entry = entry->next) {
        if (starts_with(image, entry->bytes, entry->size)) {
            return entry->library;
        }
    }
    return find_built(image);
}
