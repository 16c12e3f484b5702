/* Opening a state directory, which brings back what it holds. */
#include "handles/memory_internal.h"
#include "handles/snapshot/snapshot_internal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A name whose time ran out while no daemon ran is read like any other, since the manifest still
 * refers to its files, and is then removed. */
static td_status restore_body(td_snapshots *snapshots, const td_kind *kind, const char *name,
                              int64_t expiry, td_decoder *manifest) {
    td_reading *reading = manifest->reading;
    const uint8_t *start = manifest->next;
    uint64_t moved_before = reading->moved_tensors;
    reading->files.count = 0;
    td_decoder body;
    td_stamp stamp = {0};
    td_status status = td_decode_blob(manifest, &body);
    status = status == TD_OK ? td_kind_restore(kind, &body, name, expiry, &stamp) : status;
    td_decoder_deinit(&body);
    TD_TRY(status == TD_INVALID_ARGUMENT ? TD_DATA_LOSS : status); /* a bad name or key */
    if (expiry <= td_now()) {
        td_store_expire(snapshots->site.store, td_now());
    }
    if (reading->moved_tensors > moved_before) { /* its record names a device that it is not on */
        return TD_OK;
    }
    td_string bytes = {(const char *)start, (size_t)(manifest->next - start)};
    return td_ledger_note(&snapshots->ledger, name, &stamp, bytes, &reading->files);
}

static td_status restore_record(td_snapshots *snapshots, td_decoder *manifest) {
    uint8_t code;
    char name[TD_MAX_NAME_SIZE + 1];
    int64_t stored, expiry;
    TD_TRY(td_decode_byte(manifest, UINT8_MAX, &code));
    const td_kind *kind = td_kind_with_code(code);
    if (!kind) {
        return td_damaged("%d is no kind of record", code);
    }
    TD_TRY(td_decode_text(manifest, name, sizeof name));
    TD_TRY(td_decode_number(manifest, 0, INT64_MAX, &stored));
    if (stored == 0 || __builtin_sub_overflow(stored, snapshots->clock_offset, &expiry)) {
        expiry = TD_NEVER;
    }
    return td_annotate(restore_body(snapshots, kind, name, expiry, manifest), "\"%s\"", name);
}

/* Every version has the magic, the version and the checksum in the same places, so damage is never
 * taken for a newer version. Leaves the decoder with what lies between the last two. */
static td_status open_envelope(td_decoder *manifest) {
    size_t size = (size_t)(manifest->end - manifest->next);
    if (size < TD_SNAPSHOT_MAGIC_SIZE + sizeof(int64_t) + sizeof(td_digest) ||
        memcmp(manifest->next, TD_SNAPSHOT_MAGIC, TD_SNAPSHOT_MAGIC_SIZE) != 0) {
        return td_damaged(TD_MANIFEST " does not begin as a snapshot does");
    }
    manifest->end -= sizeof(td_digest);
    td_digest digest = td_digest_of(manifest->next, size - sizeof digest);
    if (memcmp(&digest, manifest->end, sizeof digest) != 0) {
        return td_damaged(TD_MANIFEST " does not match its checksum");
    }
    manifest->next += TD_SNAPSHOT_MAGIC_SIZE;
    int64_t version;
    TD_TRY(td_decode_number(manifest, 1, INT64_MAX, &version));
    if (version > TD_SNAPSHOT_VERSION) {
        return td_fail(TD_UNIMPLEMENTED,
                       "its snapshot has format version %" PRId64 ", and tensord " TD_VERSION
                       " reads up to %d: use a newer tensord",
                       version, TD_SNAPSHOT_VERSION);
    }
    return TD_OK;
}

static td_status restore_all(td_snapshots *snapshots, td_decoder *manifest) {
    int64_t number, memory_in_use, count;
    TD_TRY(
        td_folder_read(&snapshots->folder, TD_MANIFEST, manifest->owned, snapshots->manifest_size));
    TD_TRY(open_envelope(manifest));
    TD_TRY(td_decode_number(manifest, 0, INT64_MAX - 1, &number));
    TD_TRY(td_decode_number(manifest, 0, INT64_MAX, &snapshots->latest.time));
    TD_TRY(td_decode_number(manifest, 0, INT64_MAX, &memory_in_use));
    TD_TRY(td_decode_count(manifest, &count));
    /* What fitted must come back, though it may take more now: a barrier's rows, for one, no longer
     * lie in the tensor that they came from. */
    if ((size_t)memory_in_use <= snapshots->memory_limit) {
        snapshots->site.host->quota->limit = INT64_MAX;
    }
    snapshots->latest.number = (uint64_t)number;
    snapshots->latest.objects = (uint64_t)count;
    for (int64_t i = 0; i < count; i++) {
        TD_TRY(restore_record(snapshots, manifest));
    }
    return td_decoder_check_end(manifest);
}

/* A daemon over its limit could not even be read, so it is made just full. Returns the new limit,
 * or 0. */
static size_t raise_limit_if_passed(td_quota *quota) {
    size_t taken = td_quota_taken(quota);
    if (taken <= quota->limit) {
        return 0;
    }
    quota->limit = taken;
    return taken;
}

static td_status restore(td_snapshots *snapshots, td_snapshot_report *out_report) {
    td_status status = td_folder_measure_manifest(&snapshots->folder, &snapshots->manifest_size);
    if (status == TD_NOT_FOUND) {
        return td_snapshots_save(snapshots, NULL, out_report);
    }
    TD_TRY(status);
    uint8_t *bytes = malloc(snapshots->manifest_size + 1);
    if (!bytes) {
        return td_out_of_memory();
    }
    td_reading reading = {&snapshots->folder, &snapshots->site, snapshots->memory_limit};
    td_decoder manifest = {&reading, bytes, bytes + snapshots->manifest_size, bytes};
    status = restore_all(snapshots, &manifest);
    td_decoder_deinit(&manifest);
    td_originals_deinit(&reading.originals);
    free(reading.files.items);
    snapshots->site.host->quota->limit = snapshots->memory_limit;
    TD_TRY(status);
    TD_TRY(td_folder_sync(&snapshots->folder)); /* a daemon may have died just after its switch */
    td_snapshots_settle(snapshots, true);
    *out_report = snapshots->latest;
    out_report->moved_tensors = reading.moved_tensors;
    out_report->raised_limit = raise_limit_if_passed(snapshots->site.host->quota);
    return TD_OK;
}

td_status td_snapshots_open(const char *path, const td_snapshot_site *site,
                            td_snapshots **out_snapshots, td_snapshot_report *out_report) {
    td_snapshots *snapshots = malloc(sizeof *snapshots);
    if (!snapshots) {
        return td_out_of_memory();
    }
    *snapshots = (td_snapshots){*site, .memory_limit = site->host->quota->limit};
    td_snapshots_set_clock(snapshots);
    td_status status = td_folder_open(&snapshots->folder, path);
    status = status == TD_OK ? restore(snapshots, out_report) : status;
    if (status != TD_OK) {
        td_snapshots_close(snapshots);
        return status;
    }
    *out_snapshots = snapshots;
    return TD_OK;
}

void td_snapshots_close(td_snapshots *snapshots) {
    if (snapshots) {
        td_ledger_clear(&snapshots->ledger);
        td_folder_close(&snapshots->folder);
        free(snapshots);
    }
}
