/* test_schedules.c: whatever the traffic and the faults, every reply is the one that a plain computation gives. */
#include <stdlib.h>

#include "engine/check.h"
#include "engine/traffic.h"

/* The variable SCHEDULES asks for a longer run. */
static void test_schedules(void **state) {
    unsigned kinds = *(const unsigned *)*state;
    const char *asked = getenv("SCHEDULES");
    size_t count = asked ? strtoul(asked, NULL, 10) : 30;
    traffic_tally tally = {0};
    for (uint64_t seed = 0; seed < count; seed++) traffic_run(kinds, seed, NULL, &tally);
    assert_true(tally.finished > 10 * count && tally.cached > 100 * count);
    assert_true(tally.cancelled && tally.failed && tally.fell_back && tally.forced);
    assert_true(tally.accepted > 100 * count && tally.drafted > tally.accepted + 100 * count);
}

#define TEST_OF(kinds)                                                                                                 \
    {                                                                                                                  \
        .name = #kinds, .test_func = test_schedules, .initial_state = &(unsigned) { kinds }                            \
    }

int main(void) {
    const struct CMUnitTest tests[] = {TEST_OF(WITH_PAGED),
                                       TEST_OF(WITH_WINDOW),
                                       TEST_OF(WITH_RECURRENT),
                                       TEST_OF(WITH_PAGED | WITH_WINDOW),
                                       TEST_OF(WITH_PAGED | WITH_RECURRENT),
                                       TEST_OF(WITH_WINDOW | WITH_RECURRENT),
                                       TEST_OF(WITH_ALL)};
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
