/* Takes over the terminal on standard output, for a display that is redrawn. The terminal is given
 * back however the process ends, SIGKILL aside, and while it is suspended. */
#pragma once

#include <stdbool.h>

void screen_open(void);
void screen_close(void);

/* What is printed from here to the next flush replaces the display. Long lines are cut. */
void screen_begin_frame(void);

/* Sleeps, but less if the screen is open and needs redrawing. False if the user pressed q there. */
bool screen_wait(double seconds);
