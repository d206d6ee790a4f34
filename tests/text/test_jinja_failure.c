/* test_jinja_failure.c: the interpreter carries on after a failure with whatever values it has. Here the budget runs
 * out at every step in turn, which also fails every allocation after it; the sanitizers watch what happens next. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "text/chat/request.h"
#include "text/jinja/collections.h"
#include "text/jinja/eval.h"
#include "text/jinja/parser.h"
#include "text/jinja/text.h"

static const char source[] =
    "{# c #}{% macro turn(m, end='.') %}{{ m.role|title ~ ':' + m['content'].strip()[::-1] + end }}{% endmacro %}\r\n"
    "{% set ns = namespace(seen=[], n=1.5e1) %}\n"
    "{% for m in messages if m.role is in ['user', 'assistant'] %}\n"
    "  {%- set ns.seen = ns.seen + [m.content[0]|upper] %}{{ turn(m, end='!') if loop.first else turn(m) }}"
    "  {%- for k, v in m.get('tool_calls', [{}])[0]|dictsort %}{{ v|tojson(indent=1, sort_keys=true) }}{% break %}"
    "  {%- else %}{% endfor %}"
    "{% endfor %}"
    "{% filter trim|indent(1) %} {{ ns.seen|map('lower')|select|unique|sort|join('\\x2d') }} {% endfilter %}"
    "{% if 0 < -ns.n < 2 %}{% elif not tools %}{% else %}{{ dict(tools[0], b='a b'.rsplit()) }}{% endif %}"
    "{{ '<'|safe + '>' * '2'|int }}{{ range(3)|reverse|max }}{{ strftime_now('%%') }}";

static const char writer_source[] = "{{ name }}{{ arguments.x }}";

static const char request_text[] =
    "{\"messages\": [{\"role\": \"user\", \"content\": [{\"type\": \"text\", \"text\": \"ab \"}]},"
    "{\"role\": \"assistant\", \"content\": \"c\", \"reasoning\": \"r\","
    " \"tool_calls\": [{\"function\": {\"name\": \"f\", \"arguments\": \"{\\\"x\\\": 1}\"}}]}],"
    "\"tools\": [{\"a\": 0.5}], \"chat_template_kwargs\": {\"k\": null}}";

/* From Jinja2, given the assistant's text with its call written in. */
static const char expected[] = "User:ba!Assistant:1f\nc.{\n \"arguments\": {\n  \"x\": 1\n },\n \"name\": \"f\"\n}"
                               "a-c{'a': 0.5, 'b': ['a', 'b']}<&gt;&gt;2%";

static void any_step_may_fail(void **state) {
    (void)state;
    json_t *request = json_loads(request_text, 0, NULL);
    assert_non_null(request);
    an_code code = ANNEAL_LIMIT;
    for (uint64_t steps = 0; code != ANNEAL_OK; steps++) {
        an_error error;
        jinja_run run = {.error = &error, .spent = (JINJA_MAX_STEPS - steps) * JINJA_STEP};
        const jinja_node *statements = an_jinja_parse(&run, source, sizeof source - 1);
        const jinja_node *writer = an_jinja_parse(&run, writer_source, sizeof writer_source - 1);
        jinja_value globals = an_jinja_dict(&run);
        an_chat_read_request(&run, request, false,
                             &(an_chat_traits){.source = jinja_empty(JINJA_STRING), .call_writer = writer}, globals);
        jinja_value text = an_jinja_render(&run, statements, globals);
        code = run.code;
        assert_int_equal(run.depth, 0);
        if (code == ANNEAL_OK)
            assert_true(jinja_text_is(text, expected));
        else if (code != ANNEAL_LIMIT)
            fail_msg("%s", error.message);
        an_arena_free(&run.arena);
    }
    json_decref(request);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_step_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
