/* test_schedules.c: whatever the traffic and the faults, every reply is the one that a plain computation gives. */
#include <stdlib.h>

#include "engine/check.h"
#include "engine/traffic.h"

/* The variable SCHEDULES asks for a longer run. */
static void run_schedules(unsigned kinds) {
    const char *asked = getenv("SCHEDULES");
    size_t count = asked ? strtoul(asked, NULL, 10) : 60;
    traffic_tally tally = {0};
    for (uint64_t seed = 0; seed < count; seed++) traffic_run(kinds, seed, NULL, &tally);
    assert_true(tally.finished > 10 * count && tally.cached > 100 * count);
    assert_true(tally.cancelled && tally.failed && tally.fell_back && tally.forced);
    assert_true(tally.accepted > 100 * count && tally.drafted > tally.accepted + 100 * count);
}

static void test_paged(void **state) {
    (void)state;
    run_schedules(WITH_PAGED);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_paged)};
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
