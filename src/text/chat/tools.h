/* tools.h: how models write tool calls, followed a byte at a time. The grammar and the reply both follow a call here,
 * so they agree on where it begins and ends.
 *
 * A call is {"name": NAME, "arguments": {...}}, in tags or bare. It is sure if its first bytes can mean nothing else.
 * Otherwise it is tentative: a call only if the reply ends with it, and text if anything follows. That is so for one in
 * a think block, and for bare JSON at the start of an answer. */
#pragma once

#include "base/memory.h"

typedef struct {
    bool tagged;        /* a reply may hold several calls, each in <tool_call> tags. Otherwise one is the whole reply */
    const char *key;    /* its usual name for the arguments */
    const char *sample; /* how a template in this format writes f(x=1) */
} an_tool_format;

/* Qwen's and Llama's. NULL ends the list. */
extern const an_tool_format *const an_tool_formats[];

typedef struct {
    char name[129];
    const struct an_rule *arguments;
} an_tool;

typedef struct {
    const an_tool_format *format; /* NULL if no tools were offered */
    const an_tool *tools;         /* sorted; with none, no call may be made */
    uint32_t count;
    bool parallel;
    bool without_text; /* the answer cannot be free text, so a call is its beginning, and is sure */
} an_toolset;

typedef enum { AN_AT_START, AN_IN_TEXT, AN_IN_THOUGHT } an_calling_place;

typedef enum {
    AN_CALL_NONE,
    AN_CALL_OPENER,
    AN_CALL_BRACE,
    AN_CALL_TYPE,
    AN_CALL_NAME_KEY,
    AN_CALL_NAME,
    AN_CALL_COMMA,
    AN_CALL_KEY,
    AN_CALL_ARGUMENTS,
    AN_CALL_TAIL,
    AN_CALL_CLOSER,
    AN_CALL_WHOLE,
} an_calling_part;

/* Start from {0}. */
typedef struct {
    uint32_t depth;       /* of braces in the arguments */
    uint16_t first, last; /* the tools whose names begin so */
    uint8_t part, at, gap;
    bool tagged : 1, sure : 1, in_thought : 1;
    bool typed : 1;     /* it began with "type": "function" */
    bool other_key : 1; /* it says "parameters" */
    bool in_string : 1, escaped : 1;
} an_calling;

/* Whether the byte can be the first of a call there. If not, the state is left with no call. */
bool an_calling_begin(const an_toolset *set, an_calling *state, an_calling_place place, uint8_t byte);
/* Whether the byte continues the call, or another after it. Of the arguments it sees only where they end. After a false
 * answer the state can only be asked whether it is bound. */
bool an_calling_step(const an_toolset *set, an_calling *state, uint8_t byte);

/* Whether the reply must go on with the call. Even a tentative one is held to its tool's schema. */
static inline bool an_calling_is_bound(const an_calling *s) {
    return s->sure || (s->part >= AN_CALL_ARGUMENTS && s->part < AN_CALL_WHOLE);
}
/* Whether no further call can follow the one that has ended. */
static inline bool an_calling_is_last(const an_toolset *set, const an_calling *s) {
    return s->part == AN_CALL_WHOLE && !(set->parallel && set->format->tagged);
}
/* The byte that a model most likely writes next in the fixed text of a call, or 0. */
int an_calling_usual_byte(const an_toolset *set, const an_calling *state);
