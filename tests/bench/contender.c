#include "tests/bench/contender.h"

#include "proto/base/clock.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

td_status contest_serve(contest_work *work, void *context) {
    return contest_serve_as(td_version(), work, context);
}

td_status contest_serve_as(const char *version, contest_work *work, void *context) {
    puts(version);
    for (char line[32]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        long count = strtol(line, NULL, 10);
        double total = 0;
        printf("{\"seconds\": [");
        for (long i = 0; i < count; i++) {
            attempt made;
            TD_TRY(work(context, &made));
            printf("%s%.9f", i ? ", " : "", (double)made.nanoseconds / TD_SECOND);
            total += made.result;
        }
        printf("], \"result\": %.17g}\n", total / (double)count);
    }
    return TD_OK;
}

int contest_exit_status(td_status status) {
    if (status != TD_OK) {
        warnx("%s", td_error_message());
    }
    return status == TD_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
