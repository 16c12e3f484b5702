/* What every test program shares: its entry point and assertions on statuses. */
#pragma once

#include <check.h>
#include <string.h>
#include <tensord/status.h>

/* Defined by each test program. */
Suite *test_suite(void);

/* A suite of the tests in a list that ends with NULL. Either fixture function may be NULL; they
 * run inside each test's own process. */
Suite *suite_of(const char *name, void (*setup)(void), void (*teardown)(void),
                const TTest *const *tests);

#define SUITE_OF(name, setup, teardown, ...)                                                       \
    suite_of(name, setup, teardown, (const TTest *const[]){__VA_ARGS__, NULL})

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        td_status actual_ = (call);                                                                \
        ck_assert_msg(actual_ == TD_OK, "%s: %s: %s", #call, td_status_name(actual_),              \
                      td_error_message());                                                         \
    } while (0)

/* The call fails with `expected`, and its message contains `phrase`. */
#define assert_fails(call, expected, phrase)                                                       \
    do {                                                                                           \
        td_status actual_ = (call);                                                                \
        ck_assert_msg(actual_ == (expected) && strstr(td_error_message(), phrase),                 \
                      "%s: expected %s with \"%s\", got %s: %s", #call, td_status_name(expected),  \
                      phrase, td_status_name(actual_), actual_ ? td_error_message() : "");         \
    } while (0)
