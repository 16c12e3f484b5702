/* Tensors whose contents a test can check, in the fixture's daemon. */
#pragma once

#include "tests/integration/daemon.h"

/* Counts of int32, one for each way that bytes travel. */
enum {
    SMALL = 100,      /* in frames, both ways */
    MEDIUM = 1 << 14, /* sent in a frame, and read through a mapping */
    LARGE = 1 << 19,  /* through mappings both ways, and released at once */
};

/* Element i of a pattern is seed + i. */
void fill_pattern(void *elements, size_t count, int32_t seed);
bool has_pattern(const void *elements, size_t count, int32_t seed);

/* `name` may be NULL. */
td_tensor *put_pattern(td_session *owner, const char *name, size_t count, int32_t seed);
td_draft *draft_pattern(td_session *owner, size_t count, int32_t seed);
td_tensor *hold(td_session *holder, const char *handle);
td_view map_view(td_tensor *tensor);
/* A view of a LARGE pattern that nothing but its pin keeps. */
td_view lone_view(td_session *owner, int32_t seed);

#define assert_view(view, count_, seed)                                                            \
    ck_assert_msg((view).count == (count_) && has_pattern((view).data, count_, seed),              \
                  "%s does not hold pattern %d", #view, (int)(seed))
#define assert_pattern(tensor, count, seed)                                                        \
    ck_assert_msg(tensor_has_pattern(tensor, count, seed), "%s does not hold pattern %d", #tensor, \
                  (int)(seed))
bool tensor_has_pattern(td_tensor *tensor, size_t count, int32_t seed);

/* The value of an int32 scalar. */
int32_t read_int(td_tensor *tensor);

/* Whether `session` can reach a handle or a name. */
bool exists(const char *handle);

/* Stores and drops tensors of this size, which overwrites any such memory that is free. */
void reuse_memory(size_t count);

/* A graph of y = x + 1, for int32 of any shape. */
typedef struct increment {
    td_graph *graph;
    td_output *x, *y;
    td_output *handle; /* of y */
} increment;

increment increment_create(td_session *owner);
/* The same with no assertion, for a process that may be killed at any moment. */
TD_CHECKED td_status increment_build(td_session *owner, increment *out_made);

/* For SUITE_OF: the daemon's fixture, and `step` in its session. */
extern increment step;
void step_setup(void);
void step_teardown(void);
