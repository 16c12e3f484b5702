#include "client/cli/files/progress.h"

#include "client/cli/terminal.h"
#include "client/cli/text.h"

#include <stdlib.h>
#include <time.h>

#define SECONDS_BETWEEN_DRAWINGS 0.1
#define ERASE_REST "\033[K"

enum { USUAL_COLUMNS = 80, LONGEST_BAR = 30, LONGEST_FIGURES = 48 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void progress_start(progress *out_bar) {
    *out_bar = (progress){.is_shown = is_terminal(stderr), .started = now()};
}

void progress_expect(progress *bar, uint64_t total) {
    bar->total = bar->total ? bar->total : total;
}

/* The line stays short of the last column, since one that wraps cannot be drawn over. */
static void draw(const progress *bar, double elapsed) {
    double share = bar->done < bar->total ? (double)bar->done / (double)bar->total : 1;
    int columns = terminal_width(stderr);
    int room = (columns ? columns : USUAL_COLUMNS) - 1, length = room - LONGEST_FIGURES;
    length = length < LONGEST_BAR ? length : LONGEST_BAR;
    builder text;
    builder_start(&text);
    for (int i = 0; i < length; i++) {
        fprintf(text.file, "%s%c%s", i == 0 ? "[" : "", i < (int)(share * length) ? '#' : '.',
                i == length - 1 ? "] " : "");
    }
    char *done = size_text(bar->done), *total = size_text(bar->total);
    char *rate = size_text((uint64_t)((double)bar->done / (elapsed + 1e-6)));
    fprintf(text.file, "%3d%%  %s of %s  %s/s", (int)(share * 100), done, total, rate);
    char *line = builder_finish(&text);
    fprintf(stderr, "\r%.*s" ERASE_REST, room, line);
    free(line);
    free(rate);
    free(total);
    free(done);
}

void progress_advance(progress *bar, uint64_t bytes) {
    bar->done += bytes;
    if (!bar->is_shown) {
        return;
    }
    double time = now();
    if (time >= bar->next_drawing) {
        bar->next_drawing = time + SECONDS_BETWEEN_DRAWINGS;
        draw(bar, time - bar->started);
    }
}

void progress_finish(progress *bar) {
    if (bar->next_drawing > 0) {
        fputs("\r" ERASE_REST, stderr);
    }
    bar->is_shown = false;
}
