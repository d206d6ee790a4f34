/* The compiler does not notice an entry that a table with designated initialisers leaves out. */
#include "service/fleet/front/front.h"
#include "service/local.h"
#include "unit.h"

static void assert_is_complete(const an_service_ops *ops) {
    void (*entries[sizeof *ops / sizeof(void (*)(void))])(void);
    memcpy(entries, ops, sizeof entries);
    for (size_t i = 0; i < AN_COUNT(entries); i++)
        if (!entries[i]) fail_msg("entry %zu is missing", i);
}

static void both_tables_have_every_operation(void **state) {
    (void)state;
    assert_is_complete(&an_local_ops);
    assert_is_complete(&an_front_ops);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(both_tables_have_every_operation)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
