#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "unit.h"

static long countdown;

static void *failing_malloc(size_t size) {
    if (--countdown != 0) return malloc(size);
    errno = ENOMEM;
    return NULL;
}

/* Tokens of every length put the closing quote, an escape and a number's end at each place where the buffer grows. */
static void any_failed_allocation_is_reported(void **state) {
    (void)state;
    json_set_alloc_funcs(failing_malloc, free);
    for (int length = 1; length < 140; length++) {
        char text[512];
        int size = snprintf(text, sizeof text, "{\"%0*d\": \"%0*d\\n\", \"n\": 0.%0*d}", length, 1, length * 2 / 3, 2,
                            length, 3);
        countdown = -1;
        json_t *expected = json_loads(text, 0, NULL), *got;
        json_error_t fault;
        for (long attempt = 1; countdown <= 0; attempt++) {
            countdown = attempt;
            an_code code = an_json_parse(text, (size_t)size, 0, &got, &fault);
            assert_int_equal(code, countdown > 0 ? ANNEAL_OK : ANNEAL_NO_MEMORY);
            assert_true(code == ANNEAL_OK ? json_equal(got, expected) : !got);
            json_decref(got);
        }
        json_decref(expected);
    }
    json_set_alloc_funcs(malloc, free);
}

static void bad_text_gets_janssons_own_verdict(void **state) {
    (void)state;
    static const char *const texts[] = {"", "1", "{},{}", "{}]", "{}],[1", "{\n \"a\": }", "[\"open"};
    for (size_t i = 0; i < AN_COUNT(texts); i++) {
        json_t *got;
        json_error_t expected, fault;
        assert_null(json_loads(texts[i], 0, &expected));
        assert_int_equal(an_json_parse(texts[i], strlen(texts[i]), 0, &got, &fault), ANNEAL_INVALID);
        assert_string_equal(fault.text, expected.text);
        assert_int_equal(fault.position, expected.position);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_failed_allocation_is_reported),
                                       cmocka_unit_test(bad_text_gets_janssons_own_verdict)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
