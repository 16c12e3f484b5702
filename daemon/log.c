#include "daemon/log.h"

#include "kernels/console.h"
#include "proto/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void td_log(td_log_level level, const char *format, ...) {
    static const char *const labels[] = {"", "warning: ", "error: "};
    char text[2 * TD_ERROR_SIZE], escaped[sizeof text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    td_text_escape(text, strlen(text), escaped, sizeof escaped);

    /* Clients can cause warnings, so a pipe that no one reads must lose lines and not block. */
    char line[sizeof escaped + sizeof "tensord: warning: \n"];
    int size = snprintf(line, sizeof line, "tensord: %s%s\n", labels[level], escaped);
    td_console_offer(STDERR_FILENO, line, size);
}
