#include "text/jinja/cursor.h"

#include <stdio.h>

#include "text/jinja/text.h"

jinja_node *an_jinja_node(jinja_parser *parser, jinja_node_kind kind, jinja_node *subject) {
    jinja_node *node = an_jinja_alloc(parser->run, sizeof *node);
    if (!node) node = &parser->spare;
    *node = (jinja_node){.kind = kind, .line = parser->token.line, .subject = subject};
    return node;
}

void an_jinja_advance(jinja_parser *parser) {
    parser->token = parser->ahead;
    parser->run->line = parser->token.line;
    parser->ahead = an_jinja_next_token(&parser->lexer);
    if (!jinja_ok(parser->run)) parser->token.kind = TOKEN_END;
}

bool an_jinja_sees(const jinja_parser *parser, const char *spelling) {
    return jinja_ok(parser->run) && (parser->token.kind == TOKEN_NAME || parser->token.kind == TOKEN_SYMBOL) &&
           jinja_text_is(parser->token.spelling, spelling);
}

bool an_jinja_accept(jinja_parser *parser, const char *spelling) {
    bool seen = an_jinja_sees(parser, spelling);
    if (seen) an_jinja_advance(parser);
    return seen;
}

void an_jinja_unexpected(jinja_parser *parser, const char *expected) {
    jinja_value found = an_jinja_strip(parser->run, parser->token.spelling, jinja_empty(JINJA_NONE), JINJA_RIGHT);
    if (parser->token.kind == TOKEN_END)
        an_jinja_fail(parser->run, ANNEAL_INVALID, "expected %s, found the end of the template", expected);
    else
        an_jinja_fail(parser->run, ANNEAL_INVALID, "expected %s, found `%.*s`", expected, JINJA_SHOW(found));
    an_jinja_advance(parser);
}

void an_jinja_expect(jinja_parser *parser, const char *spelling) {
    if (an_jinja_accept(parser, spelling)) return;
    char expected[32];
    (void)snprintf(expected, sizeof expected, "`%s`", spelling);
    an_jinja_unexpected(parser, expected);
}

jinja_value an_jinja_expect_name(jinja_parser *parser) {
    jinja_value name = parser->token.spelling;
    if (parser->token.kind == TOKEN_NAME)
        an_jinja_advance(parser);
    else
        an_jinja_unexpected(parser, "a name");
    return an_jinja_string(parser->run, jinja_bytes(name), name.length, 0);
}
