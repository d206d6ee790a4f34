/* grammar.h: what a whole reply may be, a byte at a time: perhaps a think block, and then text, JSON or tool calls.
 * text/chat/sections.h finds the sections, and the grammar holds their JSON to its schema. */
#pragma once

#include "text/chat/sections.h"
#include "text/constraint/matcher/matcher.h"

typedef struct {
    an_sections sections;
    bool may_be_text;
    const an_schema_rule *answer; /* or NULL */
} an_grammar;

typedef struct {
    an_section_state sections;
    an_json_state json; /* of the answer, or of a call's arguments */
    uint8_t phase;
    uint8_t newlines; /* since the think block */
} an_grammar_state;

an_grammar_state an_grammar_start(const an_grammar *grammar);
/* As an_json_step. */
bool an_grammar_step(const an_grammar *grammar, an_grammar_state *state, uint8_t byte, an_trail *trail);
/* As an_json_checkpoint. */
void an_grammar_checkpoint(an_grammar_state *state, an_trail *trail);

bool an_grammar_may_end(const an_grammar *grammar, const an_grammar_state *state);
/* Whether nothing more may follow. */
bool an_grammar_has_ended(const an_grammar_state *state);
/* Whether any plain text may come next, and the other tokens need only be checked for markers. */
bool an_grammar_is_open(const an_grammar *grammar, const an_grammar_state *state);
/* NULL unless the next bytes of the reply are JSON themselves. */
const an_json_state *an_grammar_json(const an_grammar *grammar, const an_grammar_state *state);
/* The byte that a model most likely writes next in the fixed text of a call that is bound, or 0. */
int an_grammar_usual_byte(const an_grammar *grammar, const an_grammar_state *state);
