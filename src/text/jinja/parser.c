#include "text/jinja/parser.h"

#include "text/jinja/expression.h"
#include "text/jinja/text.h"

static void expect_close(jinja_parser *parser) {
    if (parser->token.kind == TOKEN_CLOSE)
        an_jinja_advance(parser);
    else
        an_jinja_unexpected(parser, "the end of the tag");
}

static jinja_node *parse_statements(jinja_parser *parser);

/* From the end of the opening tag to the name in the tag that closes or divides the block. */
static jinja_node *parse_body(jinja_parser *parser) {
    an_jinja_accept(parser, ":");
    expect_close(parser);
    return parse_statements(parser);
}

/* A body whose variables are its own. */
static jinja_node *parse_scope(jinja_parser *parser, bool loop) {
    bool in_loop = parser->in_loop, in_scope = parser->in_scope;
    parser->in_loop = loop;
    parser->in_scope = true;
    jinja_node *body = parse_body(parser);
    parser->in_loop = in_loop;
    parser->in_scope = in_scope;
    return body;
}

static jinja_node *parse_capture(jinja_parser *parser, const char *end) {
    jinja_node *capture = an_jinja_node(parser, NODE_CAPTURE, NULL), *filtered = capture;
    while (an_jinja_accept(parser, "|")) filtered = an_jinja_parse_filter(parser, filtered);
    capture->body = parse_scope(parser, false);
    an_jinja_expect(parser, end);
    return filtered;
}

/* A name, or several to unpack into. */
static jinja_node *parse_target(jinja_parser *parser) {
    jinja_node *tuple = an_jinja_node(parser, NODE_TUPLE, NULL), **tail = &tuple->items;
    if (!an_jinja_enter(parser->run)) return tuple;
    do {
        if (an_jinja_accept(parser, "(")) {
            jinja_link(&tail, parse_target(parser));
            an_jinja_expect(parser, ")");
        } else {
            jinja_node *variable = an_jinja_node(parser, NODE_VARIABLE, NULL);
            variable->name = an_jinja_expect_name(parser);
            jinja_link(&tail, variable);
        }
    } while (an_jinja_accept(parser, ","));
    jinja_leave(parser->run);
    return tuple->items && !tuple->items->next ? tuple->items : tuple;
}

static jinja_node *parse_if(jinja_parser *parser) {
    jinja_node *node = an_jinja_node(parser, NODE_IF, NULL), **tail = &node->items;
    bool in_branch = parser->in_branch, last = false;
    parser->in_branch = true;
    do {
        jinja_node *branch = an_jinja_node(parser, NODE_PART, NULL);
        if (!last) branch->condition = an_jinja_parse_expressions(parser, false);
        branch->body = parse_body(parser);
        jinja_link(&tail, branch);
        if (last) break;
        last = an_jinja_accept(parser, "else");
    } while (last || an_jinja_accept(parser, "elif"));
    parser->in_branch = in_branch;
    an_jinja_expect(parser, "endif");
    return node;
}

static jinja_node *parse_for(jinja_parser *parser) {
    jinja_node *node = an_jinja_node(parser, NODE_FOR, NULL);
    node->other = parse_target(parser);
    an_jinja_expect(parser, "in");
    node->subject = an_jinja_parse_expressions(parser, false);
    if (an_jinja_accept(parser, "if")) node->condition = an_jinja_parse_expression(parser, true);
    if (an_jinja_sees(parser, "recursive"))
        an_jinja_fail(parser->run, ANNEAL_UNSUPPORTED, "`recursive` loops are not supported");
    node->body = parse_scope(parser, true);
    if (an_jinja_accept(parser, "else")) node->items = parse_scope(parser, parser->in_loop);
    an_jinja_expect(parser, "endfor");
    return node;
}

static jinja_node *parse_set(jinja_parser *parser) {
    jinja_node *node = an_jinja_node(parser, NODE_SET, NULL), *target = parse_target(parser);
    if (target->kind == NODE_VARIABLE && an_jinja_accept(parser, ".")) {
        target = an_jinja_node(parser, NODE_ATTRIBUTE, target);
        target->name = an_jinja_expect_name(parser);
    }
    node->other = target;
    node->subject =
        an_jinja_accept(parser, "=") ? an_jinja_parse_expressions(parser, true) : parse_capture(parser, "endset");
    return node;
}

static jinja_node *parse_macro(jinja_parser *parser) {
    jinja_node *node = an_jinja_node(parser, NODE_MACRO, NULL), **tail = &node->items;
    if (parser->in_scope)
        an_jinja_fail(parser->run, ANNEAL_UNSUPPORTED, "a `macro` inside a loop, macro or block is not supported");
    node->name = an_jinja_expect_name(parser);
    an_jinja_expect(parser, "(");
    while (!an_jinja_sees(parser, ")")) {
        jinja_node *parameter = an_jinja_node(parser, NODE_KEYWORD, NULL);
        parameter->name = an_jinja_expect_name(parser);
        if (an_jinja_accept(parser, "=")) parameter->subject = an_jinja_parse_expression(parser, true);
        jinja_link(&tail, parameter);
        if (!an_jinja_accept(parser, ",")) break;
    }
    an_jinja_expect(parser, ")");
    node->body = parse_scope(parser, false);
    an_jinja_expect(parser, "endmacro");
    return node;
}

static jinja_node *parse_filter_block(jinja_parser *parser) {
    jinja_node *filter = an_jinja_parse_filter(parser, NULL);
    jinja_node *whole = parse_capture(parser, "endfilter");
    /* The first filter goes between the captured text and any further ones. */
    jinja_node **capture = &whole;
    while (jinja_ok(parser->run) && (*capture)->kind != NODE_CAPTURE) capture = &(*capture)->subject;
    filter->subject = *capture;
    *capture = filter;
    return an_jinja_node(parser, NODE_PRINT, whole);
}

static jinja_node *parse_tag(jinja_parser *parser) {
    if (an_jinja_accept(parser, "if")) return parse_if(parser);
    if (an_jinja_accept(parser, "for")) return parse_for(parser);
    if (an_jinja_accept(parser, "set")) return parse_set(parser);
    if (an_jinja_accept(parser, "macro")) return parse_macro(parser);
    if (an_jinja_accept(parser, "filter")) return parse_filter_block(parser);
    /* It marks the assistant's words for training, and changes nothing in a prompt. */
    if (an_jinja_accept(parser, "generation"))
        return an_jinja_node(parser, NODE_PRINT, parse_capture(parser, "endgeneration"));
    bool leaves = an_jinja_sees(parser, "break"), skips = an_jinja_sees(parser, "continue");
    jinja_node *node = an_jinja_node(parser, leaves ? NODE_BREAK : NODE_CONTINUE, NULL);
    jinja_value name = an_jinja_expect_name(parser);
    if (!leaves && !skips)
        an_jinja_fail(parser->run, ANNEAL_UNSUPPORTED, "the tag `%.*s` is not supported", JINJA_SHOW(name));
    if (!parser->in_loop) an_jinja_fail(parser->run, ANNEAL_INVALID, "`%.*s` is outside a loop", JINJA_SHOW(name));
    return node;
}

static bool ends_block(const jinja_parser *parser) {
    jinja_value name = parser->token.spelling;
    return jinja_text_is(name, "elif") || jinja_text_is(name, "else") ||
           jinja_text_is(jinja_part(name, 0, an_min(name.length, 3)), "end");
}

static jinja_node *parse_statements(jinja_parser *parser) {
    jinja_node *first = NULL, **tail = &first;
    if (!an_jinja_enter(parser->run)) return NULL;
    while (parser->token.kind != TOKEN_END) {
        jinja_token_kind kind = parser->token.kind;
        if (kind == TOKEN_TEXT && parser->token.value.length) {
            jinja_node *text = an_jinja_node(parser, NODE_CONSTANT, NULL);
            text->value = an_jinja_string(parser->run, jinja_bytes(parser->token.value), parser->token.value.length, 0);
            jinja_link(&tail, an_jinja_node(parser, NODE_PRINT, text));
        }
        an_jinja_advance(parser);
        if (kind == TOKEN_TEXT) continue;
        if (kind == TOKEN_OPEN_PRINT) {
            jinja_node *print = an_jinja_node(parser, NODE_PRINT, NULL);
            print->subject = an_jinja_parse_expressions(parser, true);
            jinja_link(&tail, print);
        } else if (ends_block(parser)) {
            break;
        } else {
            jinja_link(&tail, parse_tag(parser));
        }
        expect_close(parser);
    }
    jinja_leave(parser->run);
    return first;
}

const jinja_node *an_jinja_parse(jinja_run *run, const char *source, size_t length) {
    if (length > JINJA_MAX_SOURCE) {
        an_jinja_fail(run, ANNEAL_LIMIT, "chat template: it has %zu bytes; the limit is %d", length, JINJA_MAX_SOURCE);
        return NULL;
    }
    jinja_lexer lexer = an_jinja_lexer(run, source, length);
    jinja_parser *parser = an_jinja_alloc(run, sizeof *parser);
    if (!parser) {
        an_error_prefix(run->error, "chat template");
        return NULL;
    }
    *parser = (jinja_parser){.run = run, .lexer = lexer};
    parser->ahead = an_jinja_next_token(&parser->lexer);
    an_jinja_advance(parser);
    const jinja_node *statements = parse_statements(parser);
    if (parser->token.kind != TOKEN_END)
        an_jinja_fail(run, ANNEAL_INVALID, "`%.*s` belongs to no open block", JINJA_SHOW(parser->token.spelling));
    run->line = 0;
    return jinja_ok(run) ? statements : NULL;
}
