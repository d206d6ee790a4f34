/* What compiling and matching a schema may cost, in bytes and in steps. */
#include "text/constraint/grammar_request.h"
#include "unit.h"

typedef struct {
    an_request_grammar grammar;
    an_json_state state;
    an_trail trail;
} matching;

/* An anyOf, whose branches are `before`, a number and `after`. */
static void start(matching *m, const char *before, const char *after, int count) {
    an_buffer text = {0};
    for (int i = 0; i < count; i++) an_buffer_printf(&text, "%s%s%d%s", i ? "," : "{\"anyOf\":[", before, i, after);
    an_buffer_add_text(&text, "]}");
    *m = (matching){0};
    an_error error = {0};
    if (an_grammar_read(&m->grammar, text.data, false, NULL, NULL, &error)) fail_msg("%s", error.message);
    an_buffer_free(&text);
    assert_true(an_json_start(&m->state, m->grammar.grammar.answer, &m->trail));
}

static void finish(matching *m) {
    an_request_grammar_free(&m->grammar);
    an_trail_free(&m->trail);
}

static bool feed(matching *m, const char *text) {
    while (*text)
        if (!an_json_step(&m->state, (uint8_t)*text++, &m->trail)) return false;
    return true;
}

static bool feed_token(matching *m, const char *text) {
    bool taken = feed(m, text);
    if (taken) an_json_checkpoint(&m->state, &m->trail);
    return taken;
}

static void a_thousand_patterns_or_constants_cost_what_one_does(void **unused) {
    (void)unused;
    static const char *const cases[][3] = {{"{\"pattern\":\"^[a-z ]*", "$\"}", "\"some words 999\""},
                                           {"{\"pattern\":\"x", "y\"}", "\"x9 x998y and more\""},
                                           {"{\"pattern\":\"^.*x", "y.*$\",\"minLength\":3}", "\"x9 x998y and more\""},
                                           {"{\"const\":\"word ", "\"}", "\"word 999\""}};
    for (size_t i = 0; i < AN_COUNT(cases); i++) {
        matching m;
        start(&m, cases[i][0], cases[i][1], 1000);
        assert_true(feed_token(&m, "\"") && feed(&m, cases[i][2] + 1) && an_json_may_end(&m.state));
        assert_int_equal(m.trail.work, strlen(cases[i][2] + 1));
        finish(&m);
    }
}

static void a_long_text_holds_no_more_memory_than_a_short_one(void **unused) {
    (void)unused;
    matching m;
    start(&m, "{\"properties\":{\"text\":{\"type\":\"string\"},\"n\":{\"const\":", "}}}", 200);
    assert_true(feed_token(&m, "{\"x\":1,\"text\":\""));
    for (int i = 0; i < 2000; i++) {
        assert_true(feed_token(&m, "word "));
        assert_in_range(m.trail.bytes, 1, 1 << 20);
    }
    assert_true(feed_token(&m, "\",\"n\":19"));
    an_json_state before = m.state;
    assert_false(feed(&m, ",\"x\"")); /* the names that were written have moved with the state */
    m.state = before;
    assert_true(feed(&m, "9}") && an_json_may_end(&m.state));
    finish(&m);
}

static void assert_past_limit(matching *m) {
    an_error error;
    assert_int_equal(an_trail_check(&m->trail, &error), ANNEAL_LIMIT);
    assert_contains(error.message, "too many branches open at once");
    assert_in_range(m->trail.bytes, 1, AN_MOST_TRAIL_BYTES);
    finish(m);
}

static void memory_has_a_limit(void **unused) {
    (void)unused;
    matching m;
    start(&m, "{\"type\":\"array\",\"items\":{\"$ref\":\"#\"},\"maxItems\":1", "}", 100);
    int depth = 0;
    while (depth < 1000 && feed_token(&m, "[")) depth++;
    assert_in_range(depth, 10, 999);
    assert_past_limit(&m);
}

static void work_has_a_limit_for_each_token(void **unused) {
    (void)unused;
    matching m;
    start(&m, "{\"items\":{\"maxLength\":1", "}}", 100);
    assert_true(feed_token(&m, "[\""));
    m.trail.work = AN_MOST_TRAIL_WORK - 150;
    assert_true(feed_token(&m, "a") && feed_token(&m, "a"));
    m.trail.work = AN_MOST_TRAIL_WORK - 150;
    assert_false(feed(&m, "aa"));
    assert_past_limit(&m);
}

static void a_grammar_counts_its_bytes(void **unused) {
    (void)unused;
    assert_int_equal(an_request_grammar_bytes(&(an_request_grammar){0}), 0);
    for (int count = 1000; count <= 8000; count *= 8) {
        matching m;
        start(&m, "{\"const\":\"twenty characters ", "\"}", count);
        assert_in_range(an_request_grammar_bytes(&m.grammar), count * 20 * sizeof(uint32_t), count * 500);
        finish(&m);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thousand_patterns_or_constants_cost_what_one_does),
        cmocka_unit_test(a_long_text_holds_no_more_memory_than_a_short_one),
        cmocka_unit_test(memory_has_a_limit),
        cmocka_unit_test(work_has_a_limit_for_each_token),
        cmocka_unit_test(a_grammar_counts_its_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
