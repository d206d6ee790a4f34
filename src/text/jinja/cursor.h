/* cursor.h: the tokens as the parsers of statements and expressions see them. Those descend by recursion. After a
 * failure every token is TOKEN_END, so they unwind by themselves, and they never give a NULL node. */
#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

typedef struct {
    jinja_run *run;
    jinja_lexer lexer;
    jinja_token token, ahead;
    jinja_node spare; /* stands for every node made after a failure */
    bool in_branch;   /* inside an `if`, where Jinja minds an unknown filter only if it is reached */
    bool in_loop, in_scope;
} jinja_parser;

/* Adds nodes to the end of a list. */
static inline void jinja_link(jinja_node ***tail, jinja_node *node) {
    **tail = node;
    *tail = &node->next;
}

jinja_node *an_jinja_node(jinja_parser *parser, jinja_node_kind kind, jinja_node *subject);
void an_jinja_advance(jinja_parser *parser);
/* Whether the token is this name or symbol. */
bool an_jinja_sees(const jinja_parser *parser, const char *spelling);
bool an_jinja_accept(jinja_parser *parser, const char *spelling);
void an_jinja_expect(jinja_parser *parser, const char *spelling);
jinja_value an_jinja_expect_name(jinja_parser *parser);
void an_jinja_unexpected(jinja_parser *parser, const char *expected);
