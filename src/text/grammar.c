/* grammar.c: it must find tags exactly where reply.c does, since that reads what this lets through. */
#include "text/grammar.h"

enum {
    MAY_THINK,
    THINKING,
    CLOSING,
    THOUGHT,
    START,
    TEXT,
    OPENER,
    LEAD,
    NAME,
    MIDDLE,
    ARGUMENTS,
    TAIL,
    AGAIN,
    ANSWER,
    ONLY_TEXT,
    ENDED
};

static const char OPEN_TAG[] = "<think>", CLOSE_TAG[] = "</think>";

static bool enter(an_grammar_state *s, int phase) {
    s->phase = (uint8_t)phase;
    s->matched = 0;
    return true;
}

an_grammar_state an_grammar_start(const an_grammar *g) {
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

/* ---- Before the answer ---- */

static bool step_may_think(const an_grammar *g, an_grammar_state *s, uint8_t byte, an_trail *trail) {
    if (!s->matched && byte == '\n' && g->may_be_text) return true;
    if (byte == (uint8_t)OPEN_TAG[s->matched]) return spell(s, OPEN_TAG, byte, THINKING);
    size_t held = s->matched;
    bool fine = enter(s, START);
    for (size_t i = 0; fine && i < held; i++) fine = an_grammar_step(g, s, (uint8_t)OPEN_TAG[i], trail);
    return fine && an_grammar_step(g, s, byte, trail);
}

static bool step_start(const an_grammar *g, an_grammar_state *s, uint8_t byte, an_trail *trail) {
    if (g->may_be_text)
        enter(s, g->format ? TEXT : ONLY_TEXT);
    else if (g->tool_count && byte == (uint8_t)g->format->opener[0])
        enter(s, OPENER);
    else if (!g->answer || !enter(s, ANSWER) || !an_json_start(&s->json, g->answer, trail))
        return false;
    return an_grammar_step(g, s, byte, trail);
}

static bool step_text(const an_grammar *g, an_grammar_state *s, uint8_t byte) {
    if (!g->format->again && byte != (uint8_t)g->format->opener[s->matched]) return enter(s, ONLY_TEXT);
    return !completes(s, g->format->opener, byte) || (g->tool_count && enter(s, LEAD));
}

/* ---- Calls ---- */

static bool step_name(const an_grammar *g, an_grammar_state *s, uint8_t byte) {
    if (!s->matched) s->first = 0, s->last = (uint16_t)g->tool_count;
    if (byte == '"') return !g->tools[s->first].name[s->matched] && enter(s, MIDDLE) && ++s->matched;
    while (s->first < s->last && (uint8_t)g->tools[s->first].name[s->matched] < byte) s->first++;
    while (s->first < s->last && (uint8_t)g->tools[s->last - 1].name[s->matched] > byte) s->last--;
    s->matched++;
    return byte && s->first < s->last;
}

static bool step_json(an_grammar_state *s, uint8_t byte, an_trail *trail, int then) {
    return an_json_step(&s->json, byte, trail) && (s->json.phase != AN_JSON_DONE || enter(s, then));
}

bool an_grammar_step(const an_grammar *g, an_grammar_state *s, uint8_t byte, an_trail *trail) {
    const an_tool_format *f = g->format;
    switch (s->phase) {
    case MAY_THINK: return step_may_think(g, s, byte, trail);
    case THINKING: return !completes(s, CLOSE_TAG, byte) || enter(s, THOUGHT);
    case CLOSING: return spell(s, CLOSE_TAG, byte, THOUGHT);
    case THOUGHT: return byte == '\n' ? g->may_be_text || ++s->matched <= 2 : step_start(g, s, byte, trail);
    case START: return step_start(g, s, byte, trail);
    case TEXT: return step_text(g, s, byte);
    case OPENER: return spell(s, f->opener, byte, LEAD);
    case LEAD: return spell(s, f->lead, byte, NAME);
    case NAME: return step_name(g, s, byte);
    case MIDDLE:
        return spell(s, f->middle, byte, ARGUMENTS) &&
               (s->phase == MIDDLE || an_json_start(&s->json, g->tools[s->first].arguments, trail));
    case ARGUMENTS: return step_json(s, byte, trail, TAIL);
    case TAIL: return spell(s, f->tail, byte, g->parallel && f->again ? AGAIN : ENDED);
    case AGAIN: return spell(s, f->again, byte, LEAD);
    case ANSWER: return step_json(s, byte, trail, ENDED);
    default: return s->phase == ONLY_TEXT;
    }
}

/* ---- Questions ---- */

bool an_grammar_is_open(const an_grammar *g, const an_grammar_state *s) {
    return s->phase == THINKING || s->phase == ONLY_TEXT || (g->may_be_text && s->phase <= TEXT && s->phase != CLOSING);
}

bool an_grammar_may_end(const an_grammar *g, const an_grammar_state *s) {
    if (s->phase == ANSWER) return an_json_may_end(&s->json);
    return (g->may_be_text && an_grammar_is_open(g, s)) || (s->phase == AGAIN && !s->matched) || s->phase == ENDED;
}

bool an_grammar_has_ended(const an_grammar_state *s) { return s->phase == ENDED; }
bool an_grammar_is_thinking(const an_grammar_state *s) { return s->phase == THINKING; }
void an_grammar_end_thinking(an_grammar_state *s) { s->phase = CLOSING; }

const an_json_state *an_grammar_json(const an_grammar_state *s) {
    return s->phase == ANSWER || s->phase == ARGUMENTS ? &s->json : NULL;
}
