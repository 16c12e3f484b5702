/* --help, from the commands' declarations. */
#pragma once

#include "client/cli/command.h"

#include <stdio.h>

void print_help(FILE *file);
void print_command_help(const command *chosen);
