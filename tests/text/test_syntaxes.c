/* test_syntaxes.c: think markers and a tool syntax that no model has, given only as data and three functions. The
 * grammar and the reply must follow them with no change of their own.
 *
 * A call here is @NAME(KEY=VALUE), or @NAME() with no argument. The value is a JSON number. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "text/chat/reply.h"
#include "text/constraint/grammar_request.h"

enum { BEFORE_KEY, IN_KEY, IN_VALUE };

static void emit(an_tool_json *json, const char *text, size_t length) {
    memcpy(json->bytes + json->length, text, length);
    json->length += (uint8_t)length;
}

static bool begin(const an_toolset *set, an_tool_state *s, an_tool_place place, uint8_t byte) {
    s->stage = AN_TOOL_HEAD;
    s->sure = place != AN_TOOL_IN_REASONING;
    an_tool_begin_name(set, s);
    return byte == '@';
}

static void step_arguments(an_tool_state *s, char byte, an_tool_json *json) {
    if (byte == ')') {
        emit(json, "}", 1);
        s->stage = AN_TOOL_WHOLE;
    } else if (s->part == IN_KEY && byte == '=') {
        emit(json, "\": ", 3);
        s->part = IN_VALUE;
    } else if (s->part == BEFORE_KEY) {
        emit(json, (const char[]){'"', byte}, 2);
        s->part = IN_KEY;
    } else {
        emit(json, &byte, 1);
    }
}

static bool step(const an_toolset *set, an_tool_state *s, uint8_t byte, an_tool_json *json) {
    if (s->stage == AN_TOOL_WHOLE) return false;
    if (s->stage == AN_TOOL_ARGUMENTS) {
        step_arguments(s, (char)byte, json);
        return true;
    }
    if (byte != '(') return an_tool_extend_name(set, s, byte);
    if (!an_tool_name_is_whole(set, s)) return false;
    s->stage = AN_TOOL_ARGUMENTS;
    emit(json, "{", 1);
    return true;
}

static int usual_byte(const an_toolset *set, const an_tool_state *s) {
    (void)set;
    (void)s;
    return 0;
}

static const an_tool_syntax syntax = {.markers = {"@"}, .begin = begin, .step = step, .usual_byte = usual_byte};
static const an_think_markers channel = {.opening = "[ch]thought", .opening_token = "[ch]", .closing = "[/ch]"};

static const char tools[] = "{\"parallel_tool_calls\": false, \"tools\": [{\"name\": \"now\"}, {\"name\": \"wait\", "
                            "\"parameters\": {\"properties\": {\"s\": {\"type\": \"integer\", \"maximum\": 60}}}}]}";

typedef struct {
    const char *stream, *schema;
    const char *reasoning, *text, *name, *arguments; /* NULL for none */
    const char *refused;                             /* the rest of the stream, from the byte that is refused */
} example;

static const char *or_empty(const char *text) { return text ? text : ""; }

static void check_reply(an_reply *reply, const example *wanted) {
    assert_int_equal(an_reply_finish(reply, NULL), ANNEAL_OK);
    an_reply_view view = an_reply_read(reply);
    assert_string_equal(view.reasoning, or_empty(wanted->reasoning));
    assert_string_equal(view.text, or_empty(wanted->text));
    assert_int_equal(view.call_count, wanted->name != NULL);
    if (!wanted->name) return;
    assert_string_equal(view.calls[0].name, wanted->name);
    assert_string_equal(view.calls[0].arguments.data, wanted->arguments);
    assert_true(view.calls[0].complete);
}

static void check(const example *wanted) {
    json_t *chat = json_loads(tools, 0, NULL);
    an_request_grammar asked = {.grammar.sections.think = &channel};
    assert_int_equal(an_grammar_read(&asked, wanted->schema, false, chat, &syntax, NULL), ANNEAL_OK);
    an_reply *reply;
    assert_int_equal(an_reply_new(&(an_reply_options){.sections = asked.grammar.sections}, &reply, NULL), ANNEAL_OK);
    an_grammar_state state = an_grammar_start(&asked.grammar);
    an_trail trail = {0};
    const char *at = wanted->stream;
    for (; *at; at++) {
        if (!an_grammar_step(&asked.grammar, &state, (uint8_t)*at, &trail)) break;
        an_grammar_checkpoint(&state, &trail);
        assert_int_equal(an_reply_add(reply, at, 1, NULL), ANNEAL_OK);
    }
    assert_string_equal(at, or_empty(wanted->refused));
    if (!wanted->refused) {
        assert_true(an_grammar_may_end(&asked.grammar, &state));
        check_reply(reply, wanted);
    }
    an_trail_free(&trail);
    an_reply_free(reply);
    an_request_grammar_free(&asked);
    json_decref(chat);
}

static void other_think_markers_are_followed(void **state) {
    (void)state;
    static const example examples[] = {
        {"[ch]thought\nHm [/c.\n[/ch]\nYes.", .reasoning = "Hm [/c.", .text = "Yes."},
        {"[ch]though <think>", .text = "[ch]though <think>"},
        {"[ch]thoughtHm[/ch][1]", "{\"type\": \"array\"}", .reasoning = "Hm", .text = "[1]"},
        {"[2]", "{\"type\": \"array\"}", .text = "[2]"},
        {"[ch]x", "{\"type\": \"array\"}", .refused = "x"},
    };
    for (size_t i = 0; i < AN_COUNT(examples); i++) check(&examples[i]);
}

static void another_syntax_is_read_as_json_and_held_to_the_schema(void **state) {
    (void)state;
    static const example examples[] = {
        {"Wait.\n@wait(s=45)", .text = "Wait.", .name = "wait", .arguments = "{\"s\": 45}"},
        {"@now()", .name = "now", .arguments = "{}"},
        {"[ch]thought@now() or @no[/ch]Hi", .reasoning = "@now() or @no", .text = "Hi"},
        {"[ch]thoughtSo @now()", .reasoning = "So ", .name = "now", .arguments = "{}"},
        {"@wake()", .refused = "ke()"},
        {"@wait(t=1)", .refused = "t=1)"},
        {"@wait(s=61)", .refused = "1)"},
        {"@now()!", .refused = "!"},
    };
    for (size_t i = 0; i < AN_COUNT(examples); i++) check(&examples[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_think_markers_are_followed),
        cmocka_unit_test(another_syntax_is_read_as_json_and_held_to_the_schema),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
