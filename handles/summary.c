#include "handles/summary.h"

#include <stdio.h>

td_process_string td_process_text(const td_process *process) {
    td_process_string result;
    if (process->pid) {
        snprintf(result.text, sizeof result.text, "process %d (%s)", process->pid,
                 process->command);
    } else {
        snprintf(result.text, sizeof result.text, "client %s", process->command);
    }
    return result;
}
