/* tools.h: what a syntax for tool calls must provide. Each has a file in tool_syntax/ and a row in markers.c.
 *
 * A syntax follows a call a byte at a time, and translates its arguments to JSON as it goes. The grammar holds that
 * JSON to the tool's schema, and the reply gives it to the caller, so neither knows how the model wrote it.
 *
 * A call is sure if its first bytes can mean nothing else. Otherwise it is tentative: a call only if the reply ends
 * with it, and text if anything follows. That is so for one in a think block, and for bare JSON at the start of an
 * answer. */
#pragma once

#include "base/memory.h"

enum { AN_TOOL_MOST_MARKERS = 4, AN_TOOL_MOST_JSON = 15 };

typedef struct {
    char name[129];
    const struct an_schema_rule *arguments;
} an_tool;

/* The tools that one reply may call. */
typedef struct {
    const struct an_tool_syntax *syntax; /* NULL if no tools were offered */
    const an_tool *tools;                /* sorted by name; with none, no call may be made */
    uint32_t count;
    bool parallel;
    bool without_text; /* the answer cannot be free text, so a call is its beginning, and is sure */
} an_toolset;

/* Where in a reply a call begins. */
typedef enum { AN_TOOL_AT_START, AN_TOOL_IN_TEXT, AN_TOOL_IN_REASONING } an_tool_place;

/* A call goes through these in order, and may skip some. Another call then begins again at AN_TOOL_HEAD. */
typedef enum {
    AN_TOOL_NONE,
    AN_TOOL_HEAD,           /* up to the end of the name */
    AN_TOOL_NAMED,          /* the tool is known */
    AN_TOOL_NEAR_ARGUMENTS, /* a plain token, as token_tree.h defines them, could reach into the arguments */
    AN_TOOL_ARGUMENTS,
    AN_TOOL_TAIL, /* the arguments' JSON is complete */
    AN_TOOL_WHOLE,
} an_tool_stage;

/* How far a call has come. Start from {0}. The constraint copies it for each byte that it tries, so it is small. */
typedef struct {
    uint16_t first, last; /* the tools whose names begin as the call's does; once it is named, `first` is its tool */
    uint8_t stage;
    bool sure;
    /* The rest is for the syntax to use as it likes. */
    uint8_t part, at, gap, flags;
    uint32_t depth;
} an_tool_state;

/* What one byte of a call adds to the JSON of its arguments. */
typedef struct {
    uint8_t length;
    char bytes[AN_TOOL_MOST_JSON];
} an_tool_json;

typedef struct an_tool_syntax {
    /* The tokens that it is written with, which count as text even if they are special. The first opens a call, and
     * after the start of an answer nothing else does. With none, there can be one call, which is the whole reply. */
    const char *markers[AN_TOOL_MOST_MARKERS];
    /* A Jinja template that writes a call from `name` and `arguments`. A model has this syntax if its own template
     * writes a sample call as this one does. */
    const char *writer;
    /* Or if its template cannot write calls, but asks for them in words that hold this. It may be NULL. */
    const char *instruction;
    /* The arguments are written as the JSON itself, so the constraint can take its shortcuts for JSON. */
    bool arguments_are_json;

    /* Whether the byte can be the first of a call there. The state starts zeroed. */
    bool (*begin)(const an_toolset *set, an_tool_state *state, an_tool_place place, uint8_t byte);
    /* Whether the byte continues the call, or begins another after it. `json` starts empty. After a false answer, the
     * state can only be asked whether it is bound. */
    bool (*step)(const an_toolset *set, an_tool_state *state, uint8_t byte, an_tool_json *json);
    /* The byte that a model most likely writes next in the fixed text of a call, or 0. */
    int (*usual_byte)(const an_toolset *set, const an_tool_state *state);
} an_tool_syntax;

static inline const char *an_tool_opener(const an_tool_syntax *syntax) { return syntax->markers[0]; }

/* Whether the reply must go on with the call. Even a tentative one is held to its tool's schema. */
static inline bool an_tool_is_bound(const an_tool_state *state) {
    return state->sure || state->stage == AN_TOOL_ARGUMENTS || state->stage == AN_TOOL_TAIL;
}

/* Whether no further call can follow the one that has ended. */
static inline bool an_tool_is_last(const an_toolset *set, const an_tool_state *state) {
    return state->stage == AN_TOOL_WHOLE && !(set->parallel && an_tool_opener(set->syntax));
}

/* ---- For a syntax to read a name with. They keep its length in `at`. ---- */

static inline void an_tool_begin_name(const an_toolset *set, an_tool_state *state) {
    state->first = 0;
    state->last = (uint16_t)set->count;
    state->at = 0;
}

/* Whether some tool's name goes on with the byte. */
static inline bool an_tool_extend_name(const an_toolset *set, an_tool_state *state, uint8_t byte) {
    while (state->first < state->last && (uint8_t)set->tools[state->first].name[state->at] < byte) state->first++;
    while (state->first < state->last && (uint8_t)set->tools[state->last - 1].name[state->at] > byte) state->last--;
    state->at++;
    return byte && state->first < state->last;
}

/* Whether what has been read is all of a tool's name. */
static inline bool an_tool_name_is_whole(const an_toolset *set, const an_tool_state *state) {
    return state->first < state->last && !set->tools[state->first].name[state->at];
}
