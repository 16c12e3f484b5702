/* An IDX file is two zero bytes, an element type, a rank, that many big-endian 32-bit sizes, and
 * then the elements. zlib reads a plain file as readily as a gzipped one. */
#include "idx.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

enum { UNSIGNED_BYTE = 0x08, MAX_RANK = 4, MAX_PIXELS = 1 << 16, READ_SIZE = 1 << 20 };

static const uint64_t max_file_bytes = UINT64_C(4) << 30;

typedef struct idx_file {
    char path[PATH_MAX];
    gzFile stream;
    int rank;
    size_t count;     /* the first dimension */
    size_t item_size; /* the product of the others */
    uint8_t *elements;
} idx_file;

/* Explains a failure, and is false. */
#define FAIL(...) (warnx(__VA_ARGS__), false)

/* ---- Finding a file ---- */

/* Whether two names agree up to the word "images" or "labels", as a file and its .gz do. */
static bool are_spellings(const char *a, const char *b, const char *contents) {
    return strncasecmp(a, b, strcasestr(a, contents) - a + strlen(contents)) == 0;
}

static bool is_file(const char *folder, const char *name) {
    char path[PATH_MAX];
    struct stat facts;
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX &&
           stat(path, &facts) == 0 && S_ISREG(facts.st_mode);
}

static bool find_file(const char *folder, split which, const char *contents, idx_file *file) {
    char pattern[128];
    snprintf(pattern, sizeof pattern, "*@(%s)[-_.]%s?([-_.]idx[0-9])?([-_.]ubyte)?(.gz)",
             which == TRAINING_SPLIT ? "train" : "t10k|test", contents);
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0) {
        return FAIL("%s: %s", folder, strerror(errno));
    }

    const char *found = NULL, *rival = NULL;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD | FNM_PERIOD) == 0 &&
            is_file(folder, name)) {
            found = found ? found : name;
            rival = are_spellings(found, name, contents) ? rival : name;
        }
    }
    if (!found) {
        warnx("%s has no file like %s-%s-idx%d-ubyte, with or without .gz", folder,
              which == TRAINING_SPLIT ? "train" : "t10k", contents, *contents == 'i' ? 3 : 1);
    } else if (rival) {
        warnx("%s has both %s and %s: keep one data set in a folder", folder, found, rival);
    } else {
        snprintf(file->path, sizeof file->path, "%s/%s", folder, found);
    }

    bool is_clear = found && !rival;
    for (int i = 0; i < count; i++) {
        free(entries[i]);
    }
    free(entries);
    return is_clear;
}

/* ---- Reading it ---- */

static bool is_stream_sound(const idx_file *file) {
    int code;
    const char *reason = gzerror(file->stream, &code); /* it starts with the path */
    return code == Z_OK || FAIL("%s (the file is %s)", reason,
                                code == Z_BUF_ERROR    ? "truncated"
                                : code == Z_DATA_ERROR ? "damaged"
                                                       : "unreadable");
}

static bool read_exactly(const idx_file *file, void *out, size_t size, const char *part) {
    if (gzread(file->stream, out, size) == (int)size) {
        return true;
    }
    return is_stream_sound(file) && FAIL("%s is truncated: it ends within %s", file->path, part);
}

static bool read_header(idx_file *file) {
    uint8_t magic[4];
    uint32_t sizes[MAX_RANK];
    if (!read_exactly(file, magic, sizeof magic, "its header")) {
        return false;
    }
    file->rank = magic[3];
    if (magic[0] || magic[1] || file->rank < 1 || file->rank > MAX_RANK) {
        return FAIL("%s is not an IDX file of images or labels", file->path);
    }
    if (magic[2] != UNSIGNED_BYTE) {
        return FAIL("%s holds elements of type 0x%02x, not unsigned bytes", file->path, magic[2]);
    }
    if (!read_exactly(file, sizes, file->rank * sizeof *sizes, "its header")) {
        return false;
    }

    uint64_t count = ntohl(sizes[0]), item_size = 1;
    for (int i = 1; i < file->rank; i++) {
        item_size *= ntohl(sizes[i]);
        if (item_size > MAX_PIXELS) {
            return FAIL("%s claims images of more than %d pixels", file->path, MAX_PIXELS);
        }
    }
    if (count * item_size > max_file_bytes) {
        return FAIL("%s claims more than the limit of 4 GiB", file->path);
    }
    file->count = count;
    file->item_size = item_size;
    return count * item_size > 0 || FAIL("%s is empty", file->path);
}

/* Memory grows with what the file really holds, whatever its header claims. */
static bool read_elements(idx_file *file) {
    size_t total = file->count * file->item_size;
    for (size_t done = 0; done < total; done += READ_SIZE) {
        size_t size = total - done < READ_SIZE ? total - done : READ_SIZE;
        uint8_t *grown = realloc(file->elements, done + size);
        if (!grown) {
            return FAIL("%s does not fit in memory", file->path);
        }
        file->elements = grown;
        if (!read_exactly(file, grown + done, size, "the data that its header announces")) {
            return false;
        }
    }
    /* Reading past the end also makes zlib verify its checksum. */
    if (gzgetc(file->stream) != -1) {
        return FAIL("%s is damaged: it holds more than its header announces", file->path);
    }
    return is_stream_sound(file);
}

static bool read_file(const char *folder, split which, const char *contents, idx_file *file) {
    if (!find_file(folder, which, contents, file)) {
        return false;
    }
    file->stream = gzopen(file->path, "rb");
    if (!file->stream) {
        return FAIL("%s: %s", file->path, strerror(errno));
    }
    bool is_read = read_header(file) && read_elements(file);
    gzclose(file->stream);
    return is_read;
}

/* ---- Data sets ---- */

static bool belong_together(const idx_file *images, const idx_file *labels) {
    if (images->rank == 1) {
        return FAIL("%s holds labels, not images", images->path);
    }
    if (labels->item_size != 1) {
        return FAIL("%s holds %zu values an image, not one label", labels->path, labels->item_size);
    }
    return images->count == labels->count ||
           FAIL("%s has %zu images, but %s has %zu labels", images->path, images->count,
                labels->path, labels->count);
}

bool dataset_load(const char *folder, split which, dataset *out_data) {
    idx_file images = {0}, labels = {0};
    if (!read_file(folder, which, "images", &images) ||
        !read_file(folder, which, "labels", &labels) || !belong_together(&images, &labels)) {
        free(images.elements);
        free(labels.elements);
        return false;
    }
    int highest = 0;
    for (size_t i = 0; i < labels.count; i++) {
        highest = labels.elements[i] > highest ? labels.elements[i] : highest;
    }
    *out_data = (dataset){images.count, (int)images.item_size, highest + 1, images.elements,
                          labels.elements};
    return true;
}

void dataset_free(dataset *data) {
    free(data->pixels);
    free(data->labels);
}

void dataset_image(const dataset *data, size_t index, float *out_pixels) {
    const uint8_t *pixels = data->pixels + index * data->pixel_count;
    for (int i = 0; i < data->pixel_count; i++) {
        out_pixels[i] = (float)pixels[i] / UINT8_MAX;
    }
}
