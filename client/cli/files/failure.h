/* Ways to say why reading or writing a file failed. */
#pragma once

#include "client/cli/command.h"

/* failure(), spelled so that a static analyser sees its value. */
#define FAIL(status, ...) ((void)!failure(status, __VA_ARGS__), status)
/* What is well formed, but cannot be taken. */
#define REFUSE(...) FAIL(TD_INVALID_ARGUMENT, __VA_ARGS__)
/* What breaks its format's rules. */
#define DAMAGED(...) FAIL(TD_DATA_LOSS, __VA_ARGS__)

/* "cannot VERB it: " and errno's text. */
td_status fail_to(const char *verb);

/* Passes `status` on. If it is a failure, its message now begins `WHAT "NAME": `. */
td_status within(td_status status, const char *what, const char *name);
