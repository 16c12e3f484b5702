/* The daemon's standard output and error, which its log and the ops that print share. A reader that
 * has stopped, such as a full pipe's, holds up only the runs that print. Any thread. */
#pragma once

#include "proto/base/cancel.h"
#include "proto/base/dtype.h"

/* Writes up to PIPE_BUF bytes, if there is room now. Returns how many, or -1 if the stream is
 * broken. */
ptrdiff_t td_console_offer(int descriptor, const char *text, size_t size);

/* Writes a client's text, escaping control characters other than newlines and tabs. It waits for
 * room, and fails only if it is cancelled. */
TD_CHECKED td_status td_console_print(int descriptor, td_string text, const td_cancel *cancel);
