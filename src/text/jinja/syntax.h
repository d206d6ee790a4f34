/* syntax.h: a parsed template. */
#pragma once

#include "text/jinja/operators.h"

/* Beside each kind are the fields that it uses. A list of nodes is linked by `next`. */
typedef enum {
    NODE_CONSTANT,    /* value */
    NODE_VARIABLE,    /* name */
    NODE_LIST,        /* items */
    NODE_TUPLE,       /* items */
    NODE_DICT,        /* items: keys and values in turn */
    NODE_ATTRIBUTE,   /* subject.name */
    NODE_ITEM,        /* subject[other] */
    NODE_SLICE,       /* subject[items]: always three */
    NODE_CALL,        /* subject(items) */
    NODE_FILTER,      /* subject | name(items), with builtin NULL if it is not supported */
    NODE_TEST,        /* subject is name(items), likewise */
    NODE_KEYWORD,     /* name=subject among arguments; among parameters, subject may be NULL */
    NODE_NOT,         /* not subject */
    NODE_SIGN,        /* op subject */
    NODE_BINARY,      /* subject op other */
    NODE_COMPARISON,  /* subject, then items: each has an op and a subject */
    NODE_CONDITIONAL, /* subject if condition else other */
    NODE_CAPTURE,     /* the text that body writes */

    NODE_PRINT, /* subject */
    NODE_IF,    /* items: each has a body, and a condition unless it is the `else` */
    NODE_FOR,   /* for other in subject if condition: body; else: items */
    NODE_SET,   /* other = subject */
    NODE_MACRO, /* name(items): body */
    NODE_BREAK,
    NODE_CONTINUE,
    NODE_PART, /* an item of NODE_COMPARISON or NODE_IF */
} jinja_node_kind;

typedef struct jinja_node {
    jinja_node_kind kind;
    jinja_operator op;
    uint32_t line;
    union {
        jinja_value value;
        jinja_value name; /* a string with a zero after it */
    };
    const struct jinja_builtin *builtin;
    struct jinja_node *subject, *other, *condition, *items, *body, *next;
} jinja_node;
