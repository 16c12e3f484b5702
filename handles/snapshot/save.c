#include "handles/memory_internal.h"
#include "handles/snapshot/cut.h"
#include "handles/snapshot/snapshot_internal.h"
#include "proto/base/wall_clock.h"

#include <stdlib.h>
#include <string.h>

void td_snapshots_set_clock(td_snapshots *snapshots) {
    int64_t offset = td_wall_clock() - td_now();
    if (llabs(offset - snapshots->clock_offset) > TD_SECOND) {
        snapshots->clock_offset = offset;
    }
}

void td_snapshots_settle(td_snapshots *snapshots, bool is_current) {
    td_ledger_settle(&snapshots->ledger, is_current);
    td_folder_settle(&snapshots->folder, is_current);
    if (is_current) {
        snapshots->latest.bytes = snapshots->manifest_size;
        for (td_map_entry *at = td_map_first(&snapshots->folder.files); at; at = td_map_next(at)) {
            snapshots->latest.bytes += TD_CONTAINER(at, td_data_file, by_digest)->size;
        }
    }
}

static int64_t stored_expiry(const td_snapshots *snapshots, const td_object *object) {
    int64_t expiry;
    bool is_never = object->expiry == TD_NEVER ||
                    __builtin_add_overflow(object->expiry, snapshots->clock_offset, &expiry);
    return is_never ? 0 : expiry;
}

static td_digest fingerprint(const td_snapshots *snapshots, const td_cut *cut) {
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    td_folder_begin_witness(&snapshots->folder, &state);
    for (const td_object *object = cut->objects; object; object = object->next) {
        int64_t expiry = stored_expiry(snapshots, object);
        XXH3_128bits_update(&state, object->name, strlen(object->name) + 1);
        XXH3_128bits_update(&state, &object->stamp, sizeof object->stamp);
        XXH3_128bits_update(&state, &expiry, sizeof expiry);
    }
    return td_digest_from(XXH3_128bits_digest(&state));
}

static void encode_body(td_ledger *ledger, td_object *object, td_encoder *manifest) {
    td_ledger_entry *known = td_ledger_find(ledger, object->name, &object->stamp);
    if (known) {
        td_ledger_reuse(known);
        td_encode_bytes(manifest, known->body.data, known->body.size);
        return;
    }
    td_writing *writing = manifest->writing;
    td_encoder body = {writing}, blob = {writing};
    object->kind->encode(object, &body);
    td_encode_blob_from(&blob, &body);
    td_encode_bytes(manifest, blob.buffer, blob.buffered);
    if (td_encoder_is_ok(manifest)) {
        td_string bytes = {(const char *)blob.buffer, blob.buffered};
        td_encoder_check(
            manifest, td_ledger_note(ledger, object->name, &object->stamp, bytes, &writing->files));
    }
    td_encoder_deinit(&blob);
}

/* Never above the limit as it was set, though records or a restore may have passed that: the same
 * limit must take this snapshot back. */
static size_t memory_in_use(const td_snapshots *snapshots) {
    size_t used = td_quota_taken(snapshots->site.host->quota);
    return used < snapshots->memory_limit ? used : snapshots->memory_limit;
}

static td_status encode_manifest(td_snapshots *snapshots, const td_cut *cut,
                                 const td_snapshot_report *report, td_encoder *manifest) {
    td_encode_bytes(manifest, TD_SNAPSHOT_MAGIC, TD_SNAPSHOT_MAGIC_SIZE);
    td_encode_number(manifest, TD_SNAPSHOT_VERSION);
    td_encode_number(manifest, (int64_t)report->number);
    td_encode_number(manifest, report->time);
    td_encode_number(manifest, (int64_t)memory_in_use(snapshots));
    td_encode_number(manifest, (int64_t)report->objects);
    for (td_object *object = cut->objects; object; object = object->next) {
        td_encode_byte(manifest, object->kind->code);
        td_encode_text(manifest, object->name);
        td_encode_number(manifest, stored_expiry(snapshots, object));
        encode_body(&snapshots->ledger, object, manifest);
        td_object_release(object);
        TD_TRY(td_annotate(manifest->writing->status, "\"%s\"", object->name));
    }
    return td_encoder_commit(manifest);
}

static td_status write_cut(td_snapshots *snapshots, const td_cut *cut) {
    td_digest print = fingerprint(snapshots, cut);
    if (memcmp(&print, &snapshots->fingerprint, sizeof print) == 0) {
        return TD_OK;
    }
    /* The first, which is empty, marks a new directory as a daemon's. */
    td_snapshot_report report = {snapshots->manifest_size ? snapshots->latest.number + 1 : 0,
                                 td_now() + snapshots->clock_offset};
    for (const td_object *object = cut->objects; object; object = object->next) {
        report.objects++;
    }
    td_writing writing = {&snapshots->folder, snapshots->site.staging};
    td_encoder manifest = {&writing};
    td_status status = encode_manifest(snapshots, cut, &report, &manifest);
    if (status == TD_OK) {
        snapshots->latest = report;
        snapshots->manifest_size = manifest.flushed + sizeof(td_digest);
    }
    snapshots->fingerprint = status == TD_OK ? print : (td_digest){0};
    td_encoder_deinit(&manifest);
    free(writing.files.items);
    td_snapshots_settle(snapshots, status == TD_OK);
    return status;
}

/* What someone has removed from the directory is still in memory, so it is written again. */
static void notice_losses(td_snapshots *snapshots) {
    if (td_folder_forget_missing(&snapshots->folder) ||
        td_folder_check_size(&snapshots->folder, TD_MANIFEST, snapshots->manifest_size) != TD_OK) {
        td_ledger_clear(&snapshots->ledger);
        snapshots->fingerprint = (td_digest){0};
    }
}

td_status td_snapshots_save(td_snapshots *snapshots, td_gate *gate,
                            td_snapshot_report *out_report) {
    notice_losses(snapshots);
    td_snapshots_set_clock(snapshots);
    snapshots->folder.bytes_written = 0;
    td_cut cut;
    td_status status = td_cut_take(&cut, &snapshots->site, gate, &snapshots->ledger);
    status = status == TD_OK ? write_cut(snapshots, &cut) : status;
    *out_report = snapshots->latest;
    out_report->bytes_written = snapshots->folder.bytes_written;
    out_report->pause = cut.pause;
    td_cut_deinit(&cut);
    return status;
}
