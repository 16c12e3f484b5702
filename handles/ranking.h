/* The few largest of many things, for a message. One thread at a time. */
#pragma once

#include "proto/base/error.h"

#include <stddef.h>

enum { TD_MOST_RANKED = 5 };

/* Set `capacity`, and zero the rest. */
typedef struct td_ranking {
    int capacity;
    struct td_ranked {
        size_t bytes;
        char label[112];
    } places[TD_MOST_RANKED]; /* the largest first */
} td_ranking;

/* Formats the label only if it takes a place, which no bytes never do. */
TD_PRINTF(3) void td_ranking_offer(td_ranking *ranking, size_t bytes, const char *format, ...);

/* Adds ". TITLE: LABEL SIZE, ..." to this thread's error message, unless nothing took a place. */
void td_ranking_report(const td_ranking *ranking, const char *title);
