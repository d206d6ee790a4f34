/* test_reply.c: every example is fed whole, byte by byte, and cut at every pair of places. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "text/chat/reply.h"

#define BAD "\xEF\xBF\xBD"

typedef struct {
    const char *stream, *text, *reasoning;
    const char *stop[3];
    bool stopped, plain, in_reasoning;
} example;

static an_stops stops;

static an_reply *start(const example *wanted) {
    size_t count = 0;
    while (count < AN_COUNT(wanted->stop) && wanted->stop[count]) count++;
    assert_int_equal(an_stops_read(&stops, wanted->stop, count, NULL), ANNEAL_OK);
    an_reply_options options = {.stops = &stops, .sections.in_reasoning = wanted->in_reasoning};
    if (!wanted->plain) options.sections.think = an_markers_think_default();
    an_reply *reply;
    assert_int_equal(an_reply_new(&options, &reply, NULL), ANNEAL_OK);
    return reply;
}

static void end(an_reply *reply) {
    an_reply_free(reply);
    an_stops_free(&stops);
}

/* What is shown early is never taken back, and never ends inside a character. */
static void check_start(const char *shown, size_t length, const char *whole) {
    assert_int_equal(strlen(shown), length);
    assert_int_equal(strncmp(shown, whole, length), 0);
    assert_int_not_equal((uint8_t)whole[length] & 0xC0, 0x80);
}

static void feed(an_reply *reply, const example *wanted, size_t from, size_t to) {
    assert_int_equal(an_reply_add(reply, wanted->stream + from, to - from, NULL), ANNEAL_OK);
    an_reply_view view = an_reply_read(reply);
    check_start(view.text, view.text_length, wanted->text);
    check_start(view.reasoning, view.reasoning_length, wanted->reasoning);
}

static void finish(an_reply *reply, const example *wanted) {
    assert_int_equal(an_reply_finish(reply, NULL), ANNEAL_OK);
    an_reply_view view = an_reply_read(reply);
    assert_string_equal(view.text, wanted->text);
    assert_string_equal(view.reasoning, wanted->reasoning);
    assert_int_equal(view.stopped != NULL, wanted->stopped);
    end(reply);
}

static void check(const example *examples, size_t count) {
    for (const example *wanted = examples; wanted < examples + count; wanted++) {
        size_t length = strlen(wanted->stream);
        an_reply *reply = start(wanted);
        for (size_t at = 0; at < length; at++) feed(reply, wanted, at, at + 1);
        finish(reply, wanted);
        for (size_t first = 0; first <= length; first++) {
            for (size_t second = first; second <= length; second++) {
                reply = start(wanted);
                feed(reply, wanted, 0, first);
                feed(reply, wanted, first, second);
                feed(reply, wanted, second, length);
                finish(reply, wanted);
            }
        }
    }
}

/* The expected texts are Python's, from decode(errors="replace"). */
static void characters_are_whole(void **state) {
    (void)state;
    static const example examples[] = {
        {"", "", "", .plain = true},
        {"aé€😀", "aé€😀", "", .plain = true},
        {"x\xFFy\x80", "x" BAD "y" BAD, "", .plain = true},
        {"\xF0\x9F\x98x\xE2\x82", BAD "x" BAD, "", .plain = true},
        {"\xC0\xAF\xE0\x80\xED\xA0\x80", BAD BAD BAD BAD BAD BAD BAD, "", .plain = true},
        {"\xF4\x90\xF0\x8F\xE2\xE2\x82\xAC", BAD BAD BAD BAD BAD "€", "", .plain = true},
        {"<think>\xE2\x82</think>\xC3", BAD, BAD, .plain = false},
    };
    check(examples, AN_COUNT(examples));
}

static void reasoning_is_split_off(void **state) {
    (void)state;
    static const example examples[] = {
        {"<think>\nA\n\né\n\n</think>\n\nB\n", "B\n", "A\n\né", .plain = false},
        {"<think>\n\n</think>\n\n B", " B", "", .plain = false},
        {"<think>a\n<</th\n</think>b</think>", "b</think>", "a\n<</th", .plain = false},
        {"<think>cut\n</thi", "", "cut\n</thi", .plain = false},
        {"<thin", "<thin", "", .plain = false},
        {"<thing>", "<thing>", "", .plain = false},
        {"\nsay <think>a</think>", "\nsay <think>a</think>", "", .plain = false},
        {"<think>a</think>\nb", "<think>a</think>\nb", "", .plain = true},
        {"a\n</think>\n\nb", "b", "a", .in_reasoning = true},
    };
    check(examples, AN_COUNT(examples));
}

static void stop_strings_end_the_answer(void **state) {
    (void)state;
    static const example examples[] = {
        {"one END two", "one ", "", {"END"}, .stopped = true},
        {"END", "", "", {"END"}, .stopped = true},
        {"ENEN EN", "ENEN EN", "", {"END"}, .stopped = false},
        {"aabaabaaac!", "aab", "", {"aabaaac"}, .stopped = true},
        {"xabcd", "xa", "", {"abcd", "bc"}, .stopped = true},
        {"xabc", "x", "", {"c", "abc", "bc"}, .stopped = true},
        {"abcabd", "abcabd", "", {"abx", "bcax", "cabdx"}, .stopped = false},
        {"èé€", "è", "", {"é€"}, .stopped = true},
        {"<thx", "<", "", {"t"}, .stopped = true},
        {"<th", "<", "", {"t"}, .stopped = true},
        {"<think>a\nb\n</think>\n\nc\nd", "c", "a\nb", {"\n", "think"}, .stopped = true},
    };
    check(examples, AN_COUNT(examples));
}

static void only_what_is_uncertain_is_held_back(void **state) {
    (void)state;
    an_reply *reply = start(&(example){.stop = {"END"}});
    assert_int_equal(an_reply_add(reply, "a\0EN", 4, NULL), ANNEAL_OK);
    assert_int_equal(an_reply_read(reply).text_length, 2);
    assert_int_equal(an_reply_add(reply, "E", 1, NULL), ANNEAL_OK);
    assert_int_equal(an_reply_read(reply).text_length, 4);
    assert_memory_equal(an_reply_read(reply).text, "a\0EN", 5);
    end(reply);
}

static void bad_stop_strings_are_refused(void **state) {
    (void)state;
    static const char *const texts[] = {"", NULL, "\xC3"};
    for (size_t i = 0; i < AN_COUNT(texts); i++) {
        assert_int_equal(an_stops_read(&stops, &texts[i], 1, NULL), ANNEAL_INVALID);
        an_stops_free(&stops);
    }
    assert_int_equal(an_stops_read(&stops, texts, AN_MOST_STOPS + 1, NULL), ANNEAL_LIMIT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(characters_are_whole),         cmocka_unit_test(reasoning_is_split_off),
        cmocka_unit_test(stop_strings_end_the_answer),  cmocka_unit_test(only_what_is_uncertain_is_held_back),
        cmocka_unit_test(bad_stop_strings_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
