/* sections.h: which section of a reply each byte belongs to: a think block, the answer's text, or a tool call.
 *
 *   MAY_THINK --opening--> THINKING --closing--> THOUGHT --+--> ANSWER
 *       |                                                  |
 *       +--anything else--> START -------------------------+
 *
 * The grammar follows this machine to decide what a model may write, and the reply follows it to take apart what the
 * model wrote. So the two cannot disagree about where a think block or a call begins and ends. */
#pragma once

#include "text/chat/markers.h"

/* The sections that one reply may have. */
typedef struct {
    const an_think_markers *think; /* NULL if it cannot have a think block */
    bool in_reasoning;             /* the prompt has opened the block already */
    bool continues;                /* the prompt has begun the answer */
    an_toolset calls;
} an_sections;

typedef enum {
    AN_SECTION_MAY_THINK, /* nothing has come but newlines and a part of the opening */
    AN_SECTION_THINKING,
    AN_SECTION_CLOSING, /* only the rest of the closing may come */
    AN_SECTION_THOUGHT, /* nothing has come since the closing but newlines */
    AN_SECTION_START,   /* there is no think block, and nothing has come but newlines */
    AN_SECTION_ANSWER,
} an_section;

typedef struct {
    an_tool_state call; /* in THINKING or ANSWER */
    uint8_t section;
    uint8_t matched; /* bytes of the opening or the closing */
} an_section_state;

/* What a byte has turned out to be. */
typedef enum {
    AN_BYTE_TEXT,     /* of the reasoning or the answer. If a tentative call came before it, that was text too */
    AN_BYTE_NEW_CALL, /* the first of a call, with the same consequence */
    AN_BYTE_IN_CALL,
    AN_BYTE_NEWLINE,    /* before the think block or the answer */
    AN_BYTE_IN_OPENING, /* a part of the opening, perhaps the last */
    AN_BYTE_CLOSED,     /* the last of the closing, whose others came as text */
    /* It shows that there is no think block. The state is at START, and the `matched` bytes of the opening that came
     * before must be given again, and then this one. */
    AN_BYTE_AGAIN,
    AN_BYTE_REFUSED, /* it breaks a call that is bound, or a forced closing. The state is of no further use */
} an_byte_role;

an_section_state an_sections_start(const an_sections *sections);
/* `json` gets what the byte adds to a call's arguments, which is often nothing. */
an_byte_role an_sections_step(const an_sections *sections, an_section_state *state, uint8_t byte, an_tool_json *json);
/* For a reply that ends in MAY_THINK. As after AN_BYTE_AGAIN, what it holds of the opening must be given again. */
void an_sections_skip_thinking(an_section_state *state);
/* From now on, only the rest of the closing is taken. It does nothing in a call that is bound. */
void an_sections_end_thinking(an_section_state *state);
