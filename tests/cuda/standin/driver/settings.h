/* Reads what control.h describes. Needs no lock. */
#pragma once

#include <stdbool.h>

int standin_setting(const char *variable, int otherwise);

/* Whether the control folder has this file for the GPU. */
bool standin_is_injected(const char *name, int gpu_number);

/* Makes such a file. */
void standin_announce(const char *name, int gpu_number);
