/* grammar.c: it must find think tags exactly where reply.c does, since that reads what this lets through. */
#include "text/constraint/grammar.h"

enum { MAY_THINK, THINKING, CLOSING, THOUGHT, START, TEXT, ANSWER, ENDED };

static const char OPEN_TAG[] = "<think>", CLOSE_TAG[] = "</think>";

static bool enter(an_grammar_state *s, int phase) {
    s->phase = (uint8_t)phase;
    s->matched = 0;
    return true;
}

an_grammar_state an_grammar_start(const an_grammar *g) {
    if (g->continues && g->may_be_text) return (an_grammar_state){.phase = TEXT};
    return (an_grammar_state){.phase = g->in_reasoning ? THINKING : g->may_think ? MAY_THINK : START};
}

/* Takes the next byte of a fixed text, after which comes the phase `then`. */
static bool spell(an_grammar_state *s, const char *text, uint8_t byte, int then) {
    return byte == (uint8_t)text[s->matched++] && (text[s->matched] || enter(s, then));
}

/* Whether the byte ends the tag, in text that may hold anything. */
static bool completes(an_grammar_state *s, const char *tag, uint8_t byte) {
    s->matched = byte == (uint8_t)tag[s->matched] ? s->matched + 1 : byte == (uint8_t)tag[0];
    return !tag[s->matched];
}

/* ---- Calls ---- */

/* Follows the call in hand, if there is one. A tentative one that breaks off was text, and another may begin. */
static bool step_calls(const an_grammar *g, an_grammar_state *s, an_calling_place place, uint8_t byte,
                       an_trail *trail) {
    an_calling *call = &s->call;
    if (call->part == AN_CALL_ARGUMENTS)
        return an_json_step(&s->json, byte, trail) && an_calling_step(&g->calls, call, byte);
    if (call->part == AN_CALL_NONE || !an_calling_step(&g->calls, call, byte)) {
        if (an_calling_is_bound(call)) return false;
        (void)an_calling_begin(&g->calls, call, place, byte);
        return true;
    }
    if (call->part == AN_CALL_ARGUMENTS)
        return an_json_start_inside(&s->json, g->calls.tools[call->first].arguments, trail) &&
               an_json_step(&s->json, byte, trail);
    return !call->sure || !an_calling_is_last(&g->calls, call) || enter(s, ENDED);
}

/* ---- Before the answer ---- */

static bool step_may_think(const an_grammar *g, an_grammar_state *s, uint8_t byte, an_trail *trail) {
    if (!s->matched && byte == '\n' && g->may_be_text) return true;
    if (byte == (uint8_t)OPEN_TAG[s->matched]) return spell(s, OPEN_TAG, byte, THINKING);
    size_t held = s->matched;
    bool fine = enter(s, START);
    for (size_t i = 0; fine && i < held; i++) fine = an_grammar_step(g, s, (uint8_t)OPEN_TAG[i], trail);
    return fine && an_grammar_step(g, s, byte, trail);
}

static bool step_thinking(const an_grammar *g, an_grammar_state *s, uint8_t byte, an_trail *trail) {
    if (!completes(s, CLOSE_TAG, byte)) return step_calls(g, s, AN_IN_THOUGHT, byte, trail);
    if (an_calling_is_bound(&s->call)) return false;
    s->call = (an_calling){0};
    return enter(s, THOUGHT);
}

static bool step_start(const an_grammar *g, an_grammar_state *s, uint8_t byte, an_trail *trail) {
    if (byte == '\n' && g->may_be_text) return true;
    if (an_calling_begin(&g->calls, &s->call, AN_AT_START, byte) || g->may_be_text) return enter(s, TEXT);
    return g->answer && enter(s, ANSWER) && an_json_start(&s->json, g->answer, trail) &&
           an_grammar_step(g, s, byte, trail);
}

bool an_grammar_step(const an_grammar *g, an_grammar_state *s, uint8_t byte, an_trail *trail) {
    switch (s->phase) {
    case MAY_THINK: return step_may_think(g, s, byte, trail);
    case THINKING: return step_thinking(g, s, byte, trail);
    case CLOSING: return spell(s, CLOSE_TAG, byte, THOUGHT);
    case THOUGHT: return byte == '\n' ? g->may_be_text || ++s->matched <= 2 : step_start(g, s, byte, trail);
    case START: return step_start(g, s, byte, trail);
    case TEXT: return step_calls(g, s, AN_IN_TEXT, byte, trail);
    case ANSWER: return an_json_step(&s->json, byte, trail) && (s->json.phase != AN_JSON_DONE || enter(s, ENDED));
    default: return false;
    }
}

/* ---- Questions ---- */

/* Once a call has its key, a token with no quote in it can reach into the arguments. */
bool an_grammar_is_open(const an_grammar *g, const an_grammar_state *s) {
    if (an_calling_is_bound(&s->call) || s->call.part == AN_CALL_KEY) return false;
    return s->phase == THINKING || (g->may_be_text && s->phase <= TEXT && s->phase != CLOSING);
}

bool an_grammar_may_end(const an_grammar *g, const an_grammar_state *s) {
    if (s->phase == ANSWER) return an_json_may_end(&s->json);
    if (s->phase == ENDED || s->call.part == AN_CALL_WHOLE) return true;
    return g->may_be_text && s->phase != CLOSING && !an_calling_is_bound(&s->call);
}

bool an_grammar_has_ended(const an_grammar_state *s) { return s->phase == ENDED; }
bool an_grammar_is_thinking(const an_grammar_state *s) { return s->phase == THINKING; }

void an_grammar_end_thinking(an_grammar_state *s) {
    if (an_calling_is_bound(&s->call)) return;
    s->call = (an_calling){0};
    s->phase = CLOSING;
}

const an_json_state *an_grammar_json(const an_grammar_state *s) {
    return s->phase == ANSWER || s->call.part == AN_CALL_ARGUMENTS ? &s->json : NULL;
}

int an_grammar_usual_byte(const an_grammar *g, const an_grammar_state *s) {
    return an_calling_is_bound(&s->call) ? an_calling_usual_byte(&g->calls, &s->call) : 0;
}
