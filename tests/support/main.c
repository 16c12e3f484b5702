#include "tests/support/effort.h"
#include "tests/support/suite.h"

#include <stdlib.h>

/* Only there to end a hang: no test passes or fails by its speed. */
enum { TIMEOUT_SECONDS = 240, LONG_TIMEOUT_SECONDS = 7200 };

Suite *suite_of(const char *name, void (*setup)(void), void (*teardown)(void),
                const TTest *const *tests) {
    Suite *suite = suite_create(name);
    for (; *tests; tests++) {
        /* A case per test, so that CK_RUN_CASE picks one by name. */
        TCase *test_case = tcase_create((*tests)->name);
        tcase_set_timeout(test_case, (double)effort(TIMEOUT_SECONDS, LONG_TIMEOUT_SECONDS));
        tcase_add_checked_fixture(test_case, setup, teardown);
        tcase_add_test(test_case, *tests);
        suite_add_tcase(suite, test_case);
    }
    return suite;
}

int main(void) {
    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    int passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
