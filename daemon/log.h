/* The daemon's log, on standard error. Each message is one line of printable text. Any thread. */
#pragma once

#include "proto/base/error.h"

typedef enum td_log_level { TD_LOG_INFO, TD_LOG_WARNING, TD_LOG_ERROR } td_log_level;

TD_PRINTF(2) void td_log(td_log_level level, const char *format, ...);
