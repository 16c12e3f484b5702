/* The daemon's log, on standard error. Each message is one line of printable text. Any thread.
 *
 * Clients can cause lines, and a write to a pipe, a terminal or a disk can stall. So a thread of
 * the log's own writes them, and lines that find its queue full are counted and dropped. */
#pragma once

#include "proto/base/error.h"

#include <stdint.h>

typedef enum td_log_level { TD_LOG_DEBUG, TD_LOG_INFO, TD_LOG_WARNING, TD_LOG_ERROR } td_log_level;
typedef enum td_log_format { TD_LOG_TEXT, TD_LOG_JSON } td_log_format;

const char *td_log_level_name(td_log_level level);

/* Once, before anything is logged and before any other thread starts. */
void td_log_open(td_log_level least, td_log_format format);

/* Leaves the thread's error message as it is. */
TD_PRINTF(2) void td_log(td_log_level level, const char *format, ...);

/* Waits until the queue is written, or for a second. */
void td_log_flush(void);

uint64_t td_log_lost_lines(void);
