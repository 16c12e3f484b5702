/* State directories, as a daemon restores them.
 *
 * An input's first part is a manifest without its checksum, or else one record's kind and body.
 * The later parts are data files. "<<data file #1>>" stands for the digest of the first of them,
 * and so on, so damage gets past every checksum. */
#include "handles/snapshot/folder.h"
#include "handles/snapshot/snapshot.h"
#include "kernels/ops/queue.h"
#include "proto/base/text.h"
#include "tests/fuzz/allocations.h"
#include "tests/fuzz/snapshot_objects.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_FILES = 4,
    /* What an input may make a restore allocate at once. */
    MOST_PER_BYTE = 256,
    MOST_OVERHEAD = 1 << 17,
};

void fuzz_setup(void) {
    local_setup();
    fuzz_require(mkdir(path_in_folder("data").text, S_IRWXU) == 0);
}

static void remove_state(void) {
    DIR *data = opendir(path_in_folder("data").text);
    fuzz_require(data);
    for (struct dirent *entry; (entry = readdir(data));) {
        fuzz_require(entry->d_name[0] == '.' || unlinkat(dirfd(data), entry->d_name, 0) == 0);
    }
    closedir(data);
    unlink(path_in_folder(TD_MANIFEST).text);
}

/* ---- One daemon's life ---- */

typedef struct life {
    td_store *store;
    td_snapshots *snapshots; /* NULL if they could not be restored */
    td_status status;
    td_snapshot_report report;
} life;

static td_memory *find_memory(void *host, const char *name) {
    return strcmp(name, "CPU:0") == 0 ? host : NULL;
}

static life begin_life(void) {
    life daemon = {0};
    td_memory *host = local_device()->host_memory;
    host->quota->limit = LOCAL_MEMORY_LIMIT;
    fuzz_require_ok(td_store_create(host, local_wakeup(), &daemon.store));
    td_snapshot_site site = {daemon.store, host, local_unlimited_memory(),
                             find_memory,  host, td_queue_complete_rules};
    daemon.status = td_snapshots_open(fuzz_folder(), &site, &daemon.snapshots, &daemon.report);
    return daemon;
}

static void save(life *daemon) {
    fuzz_require_ok(td_snapshots_save(daemon->snapshots, NULL, &daemon->report));
}

static void end_life(life *daemon) {
    td_snapshots_close(daemon->snapshots);
    td_store_destroy(daemon->store);
    local_forget_values();
}

/* ---- Between inputs and directories ---- */

typedef struct part {
    char *bytes;
    size_t size;
} part;

static td_digest stand_in(int number) {
    td_digest token;
    memcpy(&token, "<<data file #0>>", sizeof token);
    token.digest[strlen("<<data file #")] += number;
    return token;
}

/* Returns whether there was any. */
static bool replace_digest(part *parts, int count, td_digest old, td_digest new) {
    bool is_found = false;
    for (part *in = parts; in < parts + count; in++) {
        for (char *at = in->bytes;
             (at = memmem(at, in->size - (at - in->bytes), &old, sizeof old));) {
            at = mempcpy(at, &new, sizeof new);
            is_found = true;
        }
    }
    return is_found;
}

static void put_number(FILE *file, int64_t number) {
    fwrite(&number, sizeof number, 1, file);
}

/* The manifest of a snapshot that has only this record. */
static void put_record(FILE *file, td_string record) {
    fputs(TD_SNAPSHOT_MAGIC, file);
    const int64_t header[] = {TD_SNAPSHOT_VERSION, 1, 0, LOCAL_MEMORY_LIMIT, 1};
    fwrite(header, sizeof header, 1, file);
    fputc(record.data[0], file);
    put_number(file, 1);
    fputc('x', file);
    put_number(file, 0);
    put_number(file, (int64_t)record.size - 1);
    fwrite(record.data + 1, 1, record.size - 1, file);
}

static part copy_part(td_string bytes, bool is_first) {
    part copy;
    FILE *file = open_memstream(&copy.bytes, &copy.size);
    fuzz_require(file);
    if (is_first && bytes.size > 0 && bytes.data[0] != TD_SNAPSHOT_MAGIC[0]) {
        put_record(file, bytes);
    } else {
        fwrite(bytes.data, 1, bytes.size, file);
    }
    fwrite(&(td_digest){0}, sizeof(td_digest), is_first, file);
    fuzz_require(fclose(file) == 0);
    return copy;
}

static void write_state(td_string input) {
    part parts[1 + MOST_FILES];
    int count = 0;
    do {
        parts[count] = copy_part(take_part(&input), count == 0);
    } while (++count <= MOST_FILES && input.size > 0);
    while (--count > 0) {
        part file = parts[count];
        td_digest digest = td_digest_of(file.bytes, file.size);
        replace_digest(parts, count, stand_in(count), digest);
        fuzz_write_file(path_in_folder(td_data_path_of(&digest).text).text, file.bytes, file.size);
        free(file.bytes);
    }
    size_t size = parts->size - sizeof(td_digest);
    td_digest checksum = td_digest_of(parts->bytes, size);
    memcpy(parts->bytes + size, &checksum, sizeof checksum);
    fuzz_write_file(path_in_folder(TD_MANIFEST).text, parts->bytes, parts->size);
    free(parts->bytes);
}

static part read_part(const char *name) {
    part file;
    file.bytes = (char *)fuzz_read_file(path_in_folder(name).text, &file.size);
    return file;
}

/* Adds the data files that the parts refer to, each after those that do. Returns how many parts. */
static int gather_files(part *parts) {
    int count = 1;
    for (part *in = parts; in < parts + count; in++) {
        for (size_t at = 0; at + sizeof(td_digest) <= in->size; at++) {
            td_digest digest;
            td_data_path path = td_data_path_of(memcpy(&digest, in->bytes + at, sizeof digest));
            if (access(path_in_folder(path.text).text, F_OK) == 0) {
                fuzz_require(count <= MOST_FILES);
                replace_digest(parts, count, digest, stand_in(count));
                parts[count++] = read_part(path.text);
            }
        }
    }
    return count;
}

/* ---- Seeds ---- */

/* Where the manifest has one record, its kind and body are a seed too. */
static void add_record_seed(part manifest) {
    enum { KIND_AT = TD_SNAPSHOT_MAGIC_SIZE + 5 * sizeof(int64_t) };
    int64_t name_size;
    memcpy(&name_size, manifest.bytes + KIND_AT + 1, sizeof name_size);
    char *seed = manifest.bytes + KIND_AT + name_size + 3 * sizeof(int64_t);
    *seed = manifest.bytes[KIND_AT];
    fuzz_add_seed(seed, manifest.size - (size_t)(seed - manifest.bytes));
}

static void add_seeds(uint64_t record_count) {
    part parts[1 + MOST_FILES] = {read_part(TD_MANIFEST)}, seed;
    parts->size -= sizeof(td_digest);
    int count = gather_files(parts);
    FILE *file = open_memstream(&seed.bytes, &seed.size);
    for (int i = 0; i < count; i++) {
        fputs(i ? PART_MARK : "", file);
        fwrite(parts[i].bytes, 1, parts[i].size, file);
        free(parts[i].bytes);
    }
    fuzz_require(fclose(file) == 0);
    fuzz_add_seed(seed.bytes, seed.size);
    remove_state();
    write_state((td_string){seed.bytes, seed.size});
    life daemon = begin_life();
    fuzz_require(daemon.status == TD_OK && daemon.report.objects == record_count);
    end_life(&daemon);
    if (record_count == 1 && count == 1) {
        add_record_seed(seed);
    }
    free(seed.bytes);
}

void fuzz_seeds(void) {
    for (int number = 0, has_more = true; has_more; number++) {
        remove_state();
        life daemon = begin_life();
        fuzz_require_ok(daemon.status);
        has_more = make_sample_object(daemon.store, number);
        save(&daemon);
        end_life(&daemon);
        add_seeds(daemon.report.objects);
    }
}

/* ---- Checking ---- */

/* What was restored is saved anew, and must then come back behaving the same. */
static void check_restored(life *first) {
    remove_state();
    save(first);
    uint64_t behaviour = use_objects(first->store);
    end_life(first);

    life second = begin_life();
    /* The count of snapshots has an end, which only a made-up one is near. */
    if (first->report.number < INT64_MAX) {
        fuzz_require_ok(second.status);
        fuzz_require(use_objects(second.store) == behaviour);
        save(&second);
    }
    end_life(&second);
}

void fuzz_one(const uint8_t *bytes, size_t size) {
    remove_state();
    write_state((td_string){(const char *)bytes, size});
    take_largest_allocation();
    life daemon = begin_life();
    fuzz_require(take_largest_allocation() <= MOST_OVERHEAD + size * MOST_PER_BYTE);
    if (daemon.status == TD_OK) {
        check_restored(&daemon);
        return;
    }
    fuzz_require(daemon.status == TD_DATA_LOSS || daemon.status == TD_UNIMPLEMENTED);
    fuzz_require(td_text_is_printable(td_error_message(), strlen(td_error_message())));
    end_life(&daemon);
}
