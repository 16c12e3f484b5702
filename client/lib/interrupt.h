/* The calling thread's interrupt check. Every wait in the library sleeps until
 * td_interrupt_deadline at the latest, lets go of the session's locks, and calls
 * td_interrupt_poll. */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <tensord/session.h>

/* `deadline`, or sooner if this thread has a check to consult by then. */
int64_t td_interrupt_deadline(int64_t deadline);

/* Consults the check if it is due, and fails with Cancelled if it says so. */
TD_CHECKED td_status td_interrupt_poll(void);

/* For a mutex whose holder may be waiting for the daemon. */
TD_CHECKED td_status td_interrupt_lock(pthread_mutex_t *mutex);
