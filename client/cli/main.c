/* tensorctl: looks at a running daemon, and operates it. */
#include "client/cli/handle.h"
#include "client/cli/help.h"
#include "client/cli/json.h"
#include "client/cli/parse.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

static exit_code run_with_whole_handles(const invocation *call) {
    invocation expanded = *call;
    char **operands = allocate(call->operand_count * sizeof *operands);
    for (int i = 0; i < call->operand_count; i++) {
        operands[i] = call->chosen->completes[i > 0] == VALUE_NAME
                          ? expand_id(call->session, call->operands[i])
                          : formatted("%s", call->operands[i]);
    }
    expanded.operands = (const char **)operands;
    exit_code code = call->chosen->run(&expanded);
    for (int i = 0; i < call->operand_count; i++) {
        free(operands[i]);
    }
    free(operands);
    return code;
}

static exit_code connect_and_run(invocation *call) {
    const command *chosen = call->chosen;
    const char *address = option_text(call, "address");
    if (chosen->need == NEEDS_NO_DAEMON) {
        return chosen->run(call);
    }
    td_status status = chosen->need == STARTS_DAEMON ? td_connect(address, &call->session)
                                                     : td_connect_existing(address, &call->session);
    if (status != TD_OK) {
        return conclude(call, status);
    }
    exit_code code = run_with_whole_handles(call);
    td_disconnect(call->session);
    return code;
}

static exit_code execute(invocation *call) {
    const command *chosen = call->chosen;
    bool wants_help = option_given(call, "help");
    if (option_given(call, "version")) {
        printf("tensorctl %s\n", td_version());
        return EXIT_OK;
    }
    if (!chosen) {
        print_help(wants_help ? stdout : stderr);
        return wants_help ? EXIT_OK : EXIT_USAGE;
    }
    if (wants_help) {
        print_command_help(chosen);
        return EXIT_OK;
    }
    if (call->operand_count < chosen->least_operands) {
        return refuse(call, "%s must follow '%s'", chosen->operands, chosen->name);
    }
    if (call->operand_count > chosen->most_operands) {
        return refuse(call, "unexpected argument '%s'", call->operands[chosen->most_operands]);
    }
    return connect_and_run(call);
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8"); /* the daemon's text is UTF-8, whatever the user's locale */
    json_set_alloc_funcs(allocate, free);

    command_line line;
    command_line_init(&line, argc - 1, (const char *const *)argv + 1);
    exit_code code = line.problem ? refuse(&line.call, "%s", line.problem) : execute(&line.call);
    command_line_deinit(&line);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "tensorctl: cannot write the output: %s\n", strerror(errno));
        return EXIT_FAILED;
    }
    return code;
}
