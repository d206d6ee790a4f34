/* grammar.h: what a whole reply may be, a byte at a time: perhaps a think block, and then text, JSON or tool calls. */
#pragma once

#include "text/chat/tools.h"
#include "text/constraint/schema/matcher.h"

typedef struct {
    bool may_think, in_reasoning; /* the reply may open a think block, or the prompt has */
    bool continues;               /* the prompt has begun the answer */
    bool may_be_text;
    const an_rule *answer; /* or NULL */
    an_toolset calls;
} an_grammar;

typedef struct {
    uint8_t phase;
    uint8_t matched; /* bytes of a think tag */
    an_calling call;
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
/* From now on, only the rest of the closing tag is taken. It does nothing in the middle of a call. */
void an_grammar_end_thinking(an_grammar_state *state);
/* NULL outside JSON. */
const an_json_state *an_grammar_json(const an_grammar_state *state);
/* As an_calling_usual_byte, where the reply is bound to a call. */
int an_grammar_usual_byte(const an_grammar *grammar, const an_grammar_state *state);
