#include "text/jinja/expression.h"

#include "text/jinja/filters.h"
#include "text/jinja/tests.h"
#include "text/jinja/text.h"

enum {
    LEVEL_OR = 1,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_COMPARISON,
    LEVEL_SUM,
    LEVEL_CONCATENATION,
    LEVEL_PRODUCT,
    LEVEL_POWER
};

static jinja_node *constant(jinja_parser *parser, jinja_value value) {
    jinja_node *node = an_jinja_node(parser, NODE_CONSTANT, NULL);
    node->value = value;
    return node;
}

static bool followed_by(const jinja_parser *parser, const char *spelling) {
    return jinja_text_is(parser->ahead.spelling, spelling);
}

/* ---- Operands ---- */

/* Neighbouring strings are one. The last copy leaves no room to append in place, since threads share constants. */
static jinja_node *parse_strings(jinja_parser *parser) {
    jinja_value string = jinja_empty(JINJA_STRING);
    for (; parser->token.kind == TOKEN_STRING; an_jinja_advance(parser))
        an_jinja_append(parser->run, &string, parser->token.value);
    return constant(parser, an_jinja_string(parser->run, jinja_bytes(string), string.length, 0));
}

static jinja_node *parse_collection(jinja_parser *parser, jinja_node_kind kind, const char *end) {
    jinja_node *node = an_jinja_node(parser, kind, NULL), **tail = &node->items;
    while (!an_jinja_sees(parser, end)) {
        jinja_link(&tail, an_jinja_parse_expression(parser, true));
        if (kind == NODE_DICT) {
            an_jinja_expect(parser, ":");
            jinja_link(&tail, an_jinja_parse_expression(parser, true));
        }
        if (!an_jinja_accept(parser, ",")) break;
    }
    an_jinja_expect(parser, end);
    return node;
}

static jinja_node *parse_name(jinja_parser *parser) {
    if (an_jinja_accept(parser, "true") || an_jinja_accept(parser, "True")) return constant(parser, jinja_bool(true));
    if (an_jinja_accept(parser, "false") || an_jinja_accept(parser, "False"))
        return constant(parser, jinja_bool(false));
    if (an_jinja_accept(parser, "none") || an_jinja_accept(parser, "None"))
        return constant(parser, jinja_empty(JINJA_NONE));
    jinja_node *node = an_jinja_node(parser, NODE_VARIABLE, NULL);
    node->name = an_jinja_expect_name(parser);
    return node;
}

static jinja_node *parse_primary(jinja_parser *parser) {
    if (parser->token.kind == TOKEN_NAME) return parse_name(parser);
    if (parser->token.kind == TOKEN_STRING) return parse_strings(parser);
    if (an_jinja_accept(parser, "[")) return parse_collection(parser, NODE_LIST, "]");
    if (an_jinja_accept(parser, "{")) return parse_collection(parser, NODE_DICT, "}");
    if (an_jinja_accept(parser, "(")) {
        jinja_node *inner = an_jinja_sees(parser, ")") ? an_jinja_node(parser, NODE_TUPLE, NULL)
                                                       : an_jinja_parse_expressions(parser, true);
        an_jinja_expect(parser, ")");
        return inner;
    }
    jinja_node *number = constant(parser, parser->token.value);
    if (parser->token.kind == TOKEN_NUMBER)
        an_jinja_advance(parser);
    else
        an_jinja_unexpected(parser, "an expression");
    return number;
}

/* After the opening bracket. */
static jinja_node *parse_arguments(jinja_parser *parser) {
    jinja_node *first = NULL, **tail = &first;
    bool keywords = false;
    while (!an_jinja_sees(parser, ")")) {
        if (an_jinja_sees(parser, "*") || an_jinja_sees(parser, "**"))
            an_jinja_fail(parser->run, ANNEAL_UNSUPPORTED, "unpacking arguments with `*` is not supported");
        if (keywords || followed_by(parser, "=")) {
            jinja_node *keyword = an_jinja_node(parser, NODE_KEYWORD, NULL);
            keyword->name = an_jinja_expect_name(parser);
            an_jinja_expect(parser, "=");
            keyword->subject = an_jinja_parse_expression(parser, true);
            jinja_link(&tail, keyword);
            keywords = true;
        } else {
            jinja_link(&tail, an_jinja_parse_expression(parser, true));
        }
        if (!an_jinja_accept(parser, ",")) break;
    }
    an_jinja_expect(parser, ")");
    return first;
}

static jinja_node *parse_call(jinja_parser *parser, jinja_node *subject) {
    jinja_node *node = an_jinja_node(parser, NODE_CALL, subject);
    node->items = parse_arguments(parser);
    return node;
}

static jinja_node *parse_bound(jinja_parser *parser, bool present) {
    if (!present || an_jinja_sees(parser, ":") || an_jinja_sees(parser, "]"))
        return constant(parser, jinja_empty(JINJA_NONE));
    return an_jinja_parse_expression(parser, true);
}

static jinja_node *parse_subscript(jinja_parser *parser, jinja_node *subject) {
    jinja_node *node = an_jinja_node(parser, NODE_ITEM, subject), **tail = &node->items;
    node->other = parse_bound(parser, true);
    if (an_jinja_accept(parser, ":")) {
        node->kind = NODE_SLICE;
        jinja_link(&tail, node->other);
        jinja_link(&tail, parse_bound(parser, true));
        jinja_link(&tail, parse_bound(parser, an_jinja_accept(parser, ":")));
    }
    an_jinja_expect(parser, "]");
    return node;
}

static jinja_node *parse_field(jinja_parser *parser, jinja_node *subject) {
    bool index = parser->token.kind == TOKEN_NUMBER;
    jinja_node *node = an_jinja_node(parser, index ? NODE_ITEM : NODE_ATTRIBUTE, subject);
    if (index)
        node->other = parse_primary(parser);
    else
        node->name = an_jinja_expect_name(parser);
    return node;
}

static jinja_node *parse_operand(jinja_parser *parser) {
    if (!an_jinja_enter(parser->run)) return &parser->spare;
    jinja_node *node;
    bool minus = an_jinja_accept(parser, "-");
    if (minus || an_jinja_accept(parser, "+")) {
        node = an_jinja_node(parser, NODE_SIGN, parse_operand(parser));
        node->op = minus ? JINJA_SUBTRACT : JINJA_ADD;
    } else {
        node = parse_primary(parser);
    }
    for (;;) {
        if (an_jinja_accept(parser, "."))
            node = parse_field(parser, node);
        else if (an_jinja_accept(parser, "["))
            node = parse_subscript(parser, node);
        else if (an_jinja_accept(parser, "("))
            node = parse_call(parser, node);
        else
            break;
    }
    jinja_leave(parser->run);
    return node;
}

/* ---- Filters and tests ---- */

static jinja_node *parse_builtin(jinja_parser *parser, jinja_node_kind kind, jinja_node *subject) {
    jinja_node *node = an_jinja_node(parser, kind, subject);
    node->name = an_jinja_expect_name(parser);
    node->builtin = kind == NODE_FILTER ? an_jinja_filter(node->name) : an_jinja_test(node->name);
    if (!node->builtin && !parser->in_branch)
        an_jinja_refuse(parser->run, kind == NODE_FILTER ? "filter" : "test", node->name);
    return node;
}

jinja_node *an_jinja_parse_filter(jinja_parser *parser, jinja_node *subject) {
    jinja_node *node = parse_builtin(parser, NODE_FILTER, subject);
    if (an_jinja_accept(parser, "(")) node->items = parse_arguments(parser);
    return node;
}

/* A test's one argument needs no brackets: `n is divisibleby 3`. */
static bool sees_bare_argument(const jinja_parser *parser) {
    jinja_token_kind kind = parser->token.kind;
    if (kind == TOKEN_NAME)
        return !an_jinja_sees(parser, "else") && !an_jinja_sees(parser, "or") && !an_jinja_sees(parser, "and");
    return kind == TOKEN_STRING || kind == TOKEN_NUMBER || an_jinja_sees(parser, "[") || an_jinja_sees(parser, "{");
}

static jinja_node *parse_test(jinja_parser *parser, jinja_node *subject) {
    bool negated = an_jinja_accept(parser, "not");
    jinja_node *node = parse_builtin(parser, NODE_TEST, subject);
    if (an_jinja_accept(parser, "("))
        node->items = parse_arguments(parser);
    else if (sees_bare_argument(parser))
        node->items = parse_operand(parser);
    return negated ? an_jinja_node(parser, NODE_NOT, node) : node;
}

static jinja_node *parse_filtered(jinja_parser *parser) {
    jinja_node *node = parse_operand(parser);
    for (;;) {
        if (an_jinja_accept(parser, "|"))
            node = an_jinja_parse_filter(parser, node);
        else if (an_jinja_accept(parser, "is"))
            node = parse_test(parser, node);
        else
            return node;
    }
}

/* ---- Operators ---- */

static int level_of(jinja_operator op) {
    switch (op) {
    case JINJA_OR: return LEVEL_OR;
    case JINJA_AND: return LEVEL_AND;
    case JINJA_ADD:
    case JINJA_SUBTRACT: return LEVEL_SUM;
    case JINJA_CONCATENATE: return LEVEL_CONCATENATION;
    case JINJA_POWER: return LEVEL_POWER;
    case JINJA_MULTIPLY:
    case JINJA_DIVIDE:
    case JINJA_FLOOR_DIVIDE:
    case JINJA_MODULO: return LEVEL_PRODUCT;
    case JINJA_EQUAL:
    case JINJA_NOT_EQUAL:
    case JINJA_LESS:
    case JINJA_LESS_EQUAL:
    case JINJA_GREATER:
    case JINJA_GREATER_EQUAL:
    case JINJA_IN:
    case JINJA_NOT_IN: break;
    }
    return LEVEL_COMPARISON;
}

/* Takes the next token if it is an operator of this level or a tighter one. */
static bool accept_operator(jinja_parser *parser, int level, jinja_operator *op) {
    if (level <= LEVEL_COMPARISON && followed_by(parser, "in") && an_jinja_accept(parser, "not")) {
        *op = JINJA_NOT_IN;
        return an_jinja_accept(parser, "in");
    }
    for (jinja_operator each = JINJA_EQUAL; each <= JINJA_OR; each++) {
        if (level_of(each) < level || !an_jinja_accept(parser, an_jinja_operator_name(each))) continue;
        *op = each;
        return true;
    }
    return false;
}

static jinja_node *parse_operators(jinja_parser *parser, int level) {
    if (!an_jinja_enter(parser->run)) return &parser->spare;
    jinja_node *left = level <= LEVEL_NOT && an_jinja_accept(parser, "not")
                           ? an_jinja_node(parser, NODE_NOT, parse_operators(parser, LEVEL_NOT))
                           : parse_filtered(parser);
    jinja_node **chain = NULL; /* a < b < c is one node */
    jinja_operator op;
    while (accept_operator(parser, level, &op)) {
        bool compares = level_of(op) == LEVEL_COMPARISON;
        jinja_node *node = an_jinja_node(parser, compares ? NODE_PART : NODE_BINARY, left);
        jinja_node *right = parse_operators(parser, level_of(op) + 1);
        node->op = op;
        if (!compares) {
            node->other = right;
            left = node;
            continue;
        }
        if (!chain) {
            left = an_jinja_node(parser, NODE_COMPARISON, left);
            chain = &left->items;
        }
        node->subject = right;
        jinja_link(&chain, node);
    }
    jinja_leave(parser->run);
    return left;
}

jinja_node *an_jinja_parse_expression(jinja_parser *parser, bool conditional) {
    if (!an_jinja_enter(parser->run)) return &parser->spare;
    jinja_node *node = parse_operators(parser, LEVEL_OR);
    while (conditional && an_jinja_accept(parser, "if")) {
        node = an_jinja_node(parser, NODE_CONDITIONAL, node);
        node->condition = parse_operators(parser, LEVEL_OR);
        if (an_jinja_accept(parser, "else")) node->other = an_jinja_parse_expression(parser, true);
    }
    jinja_leave(parser->run);
    return node;
}

jinja_node *an_jinja_parse_expressions(jinja_parser *parser, bool conditional) {
    jinja_node *first = an_jinja_parse_expression(parser, conditional);
    if (!an_jinja_sees(parser, ",")) return first;
    jinja_node *tuple = an_jinja_node(parser, NODE_TUPLE, NULL), **tail = &tuple->items;
    jinja_link(&tail, first);
    while (an_jinja_accept(parser, ",") && parser->token.kind != TOKEN_CLOSE && !an_jinja_sees(parser, ")"))
        jinja_link(&tail, an_jinja_parse_expression(parser, conditional));
    return tuple;
}
