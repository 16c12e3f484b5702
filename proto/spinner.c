#include "proto/spinner.h"

#include "proto/base/clock.h"
#include "proto/base/processor.h"

#include <sched.h>

/* Of the thread's own time. It covers waking the other side, and then the longest call that the
 * daemon answers on its loop thread. */
#define BUDGET (100 * TD_MICROSECOND)
/* Past this, a wake-up adds under a tenth to the wait, which is not worth a core. */
#define LONGEST_NOTICE (600 * TD_MICROSECOND)
/* Most answers come sooner, and so with no system call. */
#define OFFER_INTERVAL (4 * TD_MICROSECOND)
/* An offer that took longer than this was taken: it is the cost of two switches. */
#define SWITCH_TIME (TD_MICROSECOND * 3 / 2)
/* One that took longer than this went to a thread that computes for whole time slices. A sleeper
 * would have been woken ahead of that thread, and a spinner waits behind it. */
#define STALL_TIME TD_MILLISECOND
/* Stalls are a debt, which each answered spin repays by about what it saved. A passing disturbance
 * stays under this limit, and no one stall counts for more than a third of it. */
#define MOST_DEBT (12 * TD_MILLISECOND)
#define SAVING (50 * TD_MICROSECOND)
/* Over the limit, it does not spin until the clock's next multiple of this. The scheduler puts a
 * thread that yields behind those that sleep, so a crowd must go back to spinning all at once. */
#define SHY_PERIOD (200 * TD_MILLISECOND)

enum {
    POLLS_PER_CLOCK = 32,
    MOST_MISSES = 6,     /* then one wait in 64 spins, which costs long calls next to nothing */
    CROWDING_MEMORY = 8, /* the scheduler passes over some offers even when others are ready */
};

void td_spinner_expect(td_spinner *spinner, int64_t delay) {
    if (spinner->notice <= LONGEST_NOTICE) { /* so the sum cannot overflow */
        spinner->notice += delay;
    }
}

bool td_spinner_begin(td_spinner *spinner) {
    int64_t notice = spinner->notice <= LONGEST_NOTICE ? spinner->notice : 0;
    spinner->notice = 0;
    if (spinner->skips && !notice) {
        spinner->skips--;
        return false;
    }
    spinner->left = BUDGET + notice;
    spinner->polls = 0;
    spinner->last_offer = spinner->now = td_now();
    return spinner->last_offer >= spinner->shy_until;
}

static void repay(td_spinner *spinner) {
    spinner->debt -= spinner->debt < SAVING ? spinner->debt : SAVING;
}

static void note_stall(td_spinner *spinner, int64_t length) {
    spinner->debt += length < MOST_DEBT / 3 ? length : MOST_DEBT / 3;
    if (spinner->debt > MOST_DEBT) {
        spinner->debt = MOST_DEBT / 2;
        spinner->shy_until = (spinner->now / SHY_PERIOD + 1) * SHY_PERIOD;
        spinner->left = 0;
    }
}

static void offer_core(td_spinner *spinner, int64_t now) {
    sched_yield();
    int64_t end = td_now(), away = end - now;
    bool was_taken = away > SWITCH_TIME;
    spinner->crowding = was_taken ? CROWDING_MEMORY : spinner->crowding - (spinner->crowding > 0);
    spinner->left -= now - spinner->last_offer + (was_taken ? SWITCH_TIME : away);
    spinner->last_offer = spinner->now = end;
    if (away > STALL_TIME) {
        note_stall(spinner, away);
    }
}

bool td_spinner_pause(td_spinner *spinner) {
    if (spinner->left <= 0) {
        return false;
    }
    if (spinner->crowding) { /* the other side may be waiting for this very core */
        offer_core(spinner, td_now());
        return true;
    }
    td_spin_pause();
    if (++spinner->polls % POLLS_PER_CLOCK == 0) {
        spinner->now = td_now();
        if (spinner->now - spinner->last_offer >= OFFER_INTERVAL) {
            offer_core(spinner, spinner->now);
        }
    }
    return true;
}

void td_spinner_give_way(td_spinner *spinner, int64_t now) {
    if (now >= spinner->shy_until) {
        repay(spinner);
        offer_core(spinner, now);
    }
}

void td_spinner_end(td_spinner *spinner, bool was_answered) {
    if (was_answered) {
        spinner->misses /= 2;
        repay(spinner);
    } else {
        spinner->skips = (1U << spinner->misses) - 1;
        spinner->misses += spinner->misses < MOST_MISSES;
    }
}
