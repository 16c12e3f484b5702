/* tensorctl snapshot. */
#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static td_status report(void *context, const td_snapshot_info *snapshot) {
    const invocation *call = context;
    if (call->json) {
        print_json(json_pack("{s:I, s:I, s:I, s:I}", "number", (json_int_t)snapshot->number,
                             "object_count", (json_int_t)snapshot->object_count, "bytes",
                             (json_int_t)snapshot->bytes, "bytes_written",
                             (json_int_t)snapshot->bytes_written));
        return TD_OK;
    }
    char *size = size_text(snapshot->bytes), *written = size_text(snapshot->bytes_written);
    printf("snapshot %" PRIu64 " holds %" PRIu64 " object%s in %s; ", snapshot->number,
           snapshot->object_count, snapshot->object_count == 1 ? "" : "s", size);
    if (snapshot->bytes_written) {
        printf("wrote %s\n", written);
    } else {
        puts("nothing had changed");
    }
    free(size);
    free(written);
    return TD_OK;
}

static exit_code run_snapshot(const invocation *call) {
    return conclude(call, td_save_snapshot(call->session, report, (void *)call));
}

const command snapshot_command = {
    .name = "snapshot",
    .summary = "Save all that is named to the daemon's state directory",
    .details = "It returns once that is on the disk. The daemon needs --state-dir.",
    .run = run_snapshot,
};
