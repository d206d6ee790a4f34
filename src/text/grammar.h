/* grammar.h: what a whole reply may be, a byte at a time: perhaps a think block, and then text, JSON or tool calls. */
#pragma once

#include "text/schema/matcher.h"
#include "text/tools.h"

typedef struct {
    char name[129];
    const an_rule *arguments;
} an_tool;

typedef struct {
    bool may_think, in_reasoning; /* the reply may open a think block, or the prompt has */
    bool may_be_text;
    const an_rule *answer;        /* or NULL */
    const an_tool_format *format; /* NULL if no tools were offered */
    const an_tool *tools;         /* sorted; with none, no call may begin */
    uint32_t tool_count;
    bool parallel;
} an_grammar;

typedef struct {
    uint8_t phase;
    uint8_t matched;      /* bytes of a tag, a part of the frame or a name */
    uint16_t first, last; /* the tools whose names begin so */
    an_json_state json;
} an_grammar_state;

an_grammar_state an_grammar_start(const an_grammar *grammar);
/* As an_json_step. */
bool an_grammar_step(const an_grammar *grammar, an_grammar_state *state, uint8_t byte, an_trail *trail);

bool an_grammar_may_end(const an_grammar *grammar, const an_grammar_state *state);
/* Whether nothing more may follow. */
bool an_grammar_has_ended(const an_grammar_state *state);
/* Whether any plain text may come next, and the other tokens need only be checked for tags. */
bool an_grammar_is_open(const an_grammar *grammar, const an_grammar_state *state);
bool an_grammar_is_thinking(const an_grammar_state *state);
/* From now on, only the rest of the closing tag is taken. */
void an_grammar_end_thinking(an_grammar_state *state);
/* NULL outside JSON. */
const an_json_state *an_grammar_json(const an_grammar_state *state);
