/* The drafting policy, measured in passes and rows over replies whose every token is known. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "engine/draft/drafter.h"

enum { PROMPT = 300, TOTAL = 2 * PROMPT, CHEAP = 7 };

typedef struct {
    size_t passes, wasted, longest;
} tally;

static int32_t random_token(uint64_t *state, int32_t vocabulary) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int32_t)(*state >> 33) % vocabulary;
}

static void fill(int32_t *tokens, size_t count, int32_t vocabulary) {
    uint64_t state = 1;
    for (size_t i = 0; i < count; i++) tokens[i] = random_token(&state, vocabulary);
}

static void add(an_drafter *drafter, int32_t token, const char *text, bool made) {
    assert_int_equal(an_drafter_add(drafter, token, text, strlen(text), made, NULL), ANNEAL_OK);
}

static tally decode(const int32_t *tokens, size_t total) {
    an_drafter drafter = {0};
    tally sum = {0};
    for (size_t i = 0; i < PROMPT; i++) add(&drafter, tokens[i], "", false);
    for (size_t count = PROMPT; count < total; sum.passes++) {
        int32_t draft[AN_MAX_DRAFT];
        size_t length = an_drafter_propose(&drafter, CHEAP, total - count - 1, draft), right = 0;
        while (right < length && draft[right] == tokens[count + right]) right++;
        for (size_t i = 0; i <= right; i++) add(&drafter, tokens[count++], "", true);
        sum.wasted += length - right;
        if (length > sum.longest) sum.longest = length;
    }
    an_drafter_free(&drafter);
    return sum;
}

static void test_a_copy_reaches_the_longest_draft(void **state) {
    (void)state;
    int32_t tokens[TOTAL];
    fill(tokens, PROMPT, 50000);
    memcpy(tokens + PROMPT, tokens, PROMPT * sizeof *tokens);
    tally sum = decode(tokens, TOTAL);
    assert_in_range(sum.passes, 1, PROMPT / 12);
    assert_int_equal(sum.wasted, 0);
    assert_int_equal(sum.longest, AN_MAX_DRAFT);
}

/* The vocabulary is small, so one token after an edit also matches in many wrong places. */
static void test_copying_resumes_after_each_kind_of_edit(void **state) {
    (void)state;
    static const struct { size_t dropped, inserted; } edits[] = {{1, 1}, {2, 0}, {0, 2}};
    for (size_t kind = 0; kind < AN_COUNT(edits); kind++) {
        int32_t tokens[2 * TOTAL];
        fill(tokens, PROMPT, 60);
        size_t total = PROMPT;
        for (size_t from = 0; from + 10 <= PROMPT; from += 10 + edits[kind].dropped) {
            memcpy(tokens + total, tokens + from, 10 * sizeof *tokens);
            total += 10;
            for (size_t i = 0; i < edits[kind].inserted; i++, total++) tokens[total] = 1000 + (int32_t)total;
        }
        assert_in_range(decode(tokens, total).passes, 1, (total - PROMPT) * 2 / 5);
    }
}

/* A first draft token costs up to a third of a step, so wasting one in twenty loses under 2% of the speed. */
static void test_chance_matches_are_soon_ignored(void **state) {
    (void)state;
    static int32_t tokens[PROMPT + 2000];
    fill(tokens, AN_COUNT(tokens), 20);
    assert_in_range(decode(tokens, AN_COUNT(tokens)).wasted, 0, 2000 / 20);
}

static void test_a_loop_is_drafted_past_its_own_length(void **state) {
    (void)state;
    int32_t tokens[TOTAL];
    for (size_t i = 0; i < TOTAL; i++) tokens[i] = (int32_t)(i % 3);
    tally sum = decode(tokens, TOTAL);
    assert_in_range(sum.passes, 1, PROMPT / 12);
    assert_int_equal(sum.wasted, 0);
}

static void test_letters_match_across_case_and_spacing(void **state) {
    (void)state;
    static const char *const words[] = {"in", " Rotterdam", " today", ".", " \"", "rot", "ter", "dam"};
    an_drafter drafter = {0};
    for (int32_t i = 0; i < (int32_t)AN_COUNT(words); i++) add(&drafter, i, words[i], i > 3);
    int32_t draft[AN_MAX_DRAFT];
    assert_int_equal(an_drafter_propose(&drafter, CHEAP, 1, draft), 1);
    assert_string_equal(words[draft[0]], " today");
    an_drafter_free(&drafter);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_copy_reaches_the_longest_draft),
                                       cmocka_unit_test(test_copying_resumes_after_each_kind_of_edit),
                                       cmocka_unit_test(test_letters_match_across_case_and_spacing),
                                       cmocka_unit_test(test_chance_matches_are_soon_ignored),
                                       cmocka_unit_test(test_a_loop_is_drafted_past_its_own_length)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
