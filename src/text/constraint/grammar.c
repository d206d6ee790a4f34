#include "text/constraint/grammar.h"

/* Once an answer is JSON, no other section can follow, so the sections are left behind. */
typedef enum { IN_SECTIONS, IN_JSON_ANSWER, ENDED } grammar_phase;

enum { MOST_NEWLINES_BEFORE_JSON = 2 };

an_grammar_state an_grammar_start(const an_grammar *g) {
    return (an_grammar_state){.sections = an_sections_start(&g->sections), .phase = IN_SECTIONS};
}

static bool step_json_answer(an_grammar_state *s, uint8_t byte, an_trail *trail) {
    if (!an_json_step(&s->json, byte, trail)) return false;
    if (s->json.phase == AN_JSON_DONE) s->phase = ENDED;
    return true;
}

static bool take_text(const an_grammar *g, an_grammar_state *s, uint8_t byte, an_trail *trail) {
    if (g->may_be_text || s->sections.section != AN_SECTION_ANSWER) return true;
    if (!g->answer || !an_json_start(&s->json, g->answer, trail)) return false;
    s->phase = IN_JSON_ANSWER;
    return step_json_answer(s, byte, trail);
}

static bool take_newline(const an_grammar *g, an_grammar_state *s) {
    if (g->may_be_text) return true;
    s->newlines++;
    return s->sections.section == AN_SECTION_THOUGHT && s->newlines <= MOST_NEWLINES_BEFORE_JSON;
}

/* A call that stood at the stage `before` has taken a byte. */
static bool take_call(const an_grammar *g, an_grammar_state *s, an_tool_stage before, const an_tool_json *json,
                      an_trail *trail) {
    const an_toolset *set = &g->sections.calls;
    const an_tool_state *call = &s->sections.call;
    bool begins_arguments = before < AN_TOOL_ARGUMENTS && call->stage >= AN_TOOL_ARGUMENTS;
    if (begins_arguments && !an_json_start_inside(&s->json, set->tools[call->first].arguments, trail)) return false;
    for (size_t i = 0; i < json->length; i++)
        if (!an_json_step(&s->json, (uint8_t)json->bytes[i], trail)) return false;
    if (call->sure && an_tool_is_last(set, call)) s->phase = ENDED;
    return true;
}

/* What looked like the opening of a think block is the start of the answer. */
static bool take_again(const an_grammar *g, an_grammar_state *s, uint8_t byte, an_trail *trail) {
    size_t held = s->sections.matched;
    for (size_t i = 0; i < held; i++)
        if (!an_grammar_step(g, s, (uint8_t)g->sections.think->opening[i], trail)) return false;
    return an_grammar_step(g, s, byte, trail);
}

static bool step_sections(const an_grammar *g, an_grammar_state *s, uint8_t byte, an_trail *trail) {
    an_tool_stage before = s->sections.call.stage;
    an_tool_json json;
    switch (an_sections_step(&g->sections, &s->sections, byte, &json)) {
    case AN_BYTE_TEXT: return take_text(g, s, byte, trail);
    case AN_BYTE_IN_CALL: return take_call(g, s, before, &json, trail);
    case AN_BYTE_NEWLINE: return take_newline(g, s);
    case AN_BYTE_AGAIN: return take_again(g, s, byte, trail);
    case AN_BYTE_NEW_CALL:
    case AN_BYTE_IN_OPENING:
    case AN_BYTE_CLOSED: return true;
    case AN_BYTE_REFUSED: break;
    }
    return false;
}

bool an_grammar_step(const an_grammar *g, an_grammar_state *s, uint8_t byte, an_trail *trail) {
    if (s->phase == IN_JSON_ANSWER) return step_json_answer(s, byte, trail);
    return s->phase == IN_SECTIONS && step_sections(g, s, byte, trail);
}

void an_grammar_checkpoint(an_grammar_state *s, an_trail *trail) {
    bool in_json = s->phase == IN_JSON_ANSWER || s->sections.call.stage == AN_TOOL_ARGUMENTS;
    an_json_checkpoint(in_json ? &s->json : NULL, trail);
}

/* ---- Questions ---- */

/* Whether the reply is in a place where the model may write what it likes, if there is such a place. */
static bool is_free(const an_grammar_state *s) {
    return s->phase == IN_SECTIONS && s->sections.section != AN_SECTION_CLOSING && !an_tool_is_bound(&s->sections.call);
}

bool an_grammar_is_open(const an_grammar *g, const an_grammar_state *s) {
    if (!is_free(s) || s->sections.call.stage == AN_TOOL_NEAR_ARGUMENTS) return false;
    return g->may_be_text || s->sections.section == AN_SECTION_THINKING;
}

bool an_grammar_may_end(const an_grammar *g, const an_grammar_state *s) {
    if (s->phase == IN_JSON_ANSWER) return an_json_may_end(&s->json);
    if (s->phase == ENDED || s->sections.call.stage == AN_TOOL_WHOLE) return true;
    return g->may_be_text && is_free(s);
}

bool an_grammar_has_ended(const an_grammar_state *s) { return s->phase == ENDED; }

const an_json_state *an_grammar_json(const an_grammar *g, const an_grammar_state *s) {
    if (s->phase == IN_JSON_ANSWER) return &s->json;
    bool in_arguments = s->sections.call.stage == AN_TOOL_ARGUMENTS;
    return in_arguments && g->sections.calls.syntax->arguments_are_json ? &s->json : NULL;
}

int an_grammar_usual_byte(const an_grammar *g, const an_grammar_state *s) {
    const an_toolset *set = &g->sections.calls;
    return an_tool_is_bound(&s->sections.call) ? set->syntax->usual_byte(set, &s->sections.call) : 0;
}
