#include "text/chat/sections.h"

#include "base/assert.h"

static void enter(an_section_state *s, an_section section) { *s = (an_section_state){.section = (uint8_t)section}; }

an_section_state an_sections_start(const an_sections *sections) {
    AN_ASSERT(sections->think || !sections->in_reasoning);
    an_section section = sections->think ? AN_SECTION_MAY_THINK : AN_SECTION_START;
    if (sections->in_reasoning) section = AN_SECTION_THINKING;
    if (sections->continues && !sections->calls.without_text) section = AN_SECTION_ANSWER;
    return (an_section_state){.section = (uint8_t)section};
}

/* ---- Calls ---- */

static an_byte_role begin_call(const an_toolset *set, an_tool_state *call, an_tool_place place, uint8_t byte) {
    if (!set->syntax) return AN_BYTE_TEXT;
    const char *opener = an_tool_opener(set->syntax);
    if (place != AN_TOOL_AT_START && (!opener || byte != (uint8_t)opener[0])) return AN_BYTE_TEXT;
    if (set->syntax->begin(set, call, place, byte)) return AN_BYTE_NEW_CALL;
    *call = (an_tool_state){0};
    return AN_BYTE_TEXT;
}

/* Follows the call in hand, if there is one. A tentative one that breaks off was text, and another may begin. */
static inline an_byte_role step_calls(const an_toolset *set, an_tool_state *call, an_tool_place place, uint8_t byte,
                                      an_tool_json *json) {
    if (call->stage != AN_TOOL_NONE) {
        if (set->syntax->step(set, call, byte, json)) return AN_BYTE_IN_CALL;
        if (an_tool_is_bound(call)) return AN_BYTE_REFUSED;
        *call = (an_tool_state){0};
    }
    return begin_call(set, call, place, byte);
}

/* ---- The think block ---- */

static an_byte_role step_opening(const char *opening, an_section_state *s, uint8_t byte) {
    if (!s->matched && byte == '\n') return AN_BYTE_NEWLINE;
    if (byte != (uint8_t)opening[s->matched]) {
        an_sections_skip_thinking(s);
        return AN_BYTE_AGAIN;
    }
    s->matched++;
    if (!opening[s->matched]) enter(s, AN_SECTION_THINKING);
    return AN_BYTE_IN_OPENING;
}

static an_byte_role step_thinking(const an_sections *sections, an_section_state *s, uint8_t byte, an_tool_json *json) {
    const char *closing = sections->think->closing;
    if (byte == (uint8_t)closing[s->matched])
        s->matched++;
    else if (s->section == AN_SECTION_CLOSING)
        return AN_BYTE_REFUSED;
    else
        s->matched = byte == (uint8_t)closing[0];
    if (!closing[s->matched]) {
        if (an_tool_is_bound(&s->call)) return AN_BYTE_REFUSED;
        enter(s, AN_SECTION_THOUGHT);
        return AN_BYTE_CLOSED;
    }
    if (s->section == AN_SECTION_CLOSING) return AN_BYTE_TEXT;
    return step_calls(&sections->calls, &s->call, AN_TOOL_IN_REASONING, byte, json);
}

void an_sections_skip_thinking(an_section_state *s) {
    AN_ASSERT(s->section == AN_SECTION_MAY_THINK);
    s->section = AN_SECTION_START;
}

void an_sections_end_thinking(an_section_state *s) {
    AN_ASSERT(s->section == AN_SECTION_THINKING);
    if (an_tool_is_bound(&s->call)) return;
    s->call = (an_tool_state){0};
    s->section = AN_SECTION_CLOSING;
}

an_byte_role an_sections_step(const an_sections *sections, an_section_state *s, uint8_t byte, an_tool_json *json) {
    json->length = 0;
    switch ((an_section)s->section) {
    case AN_SECTION_MAY_THINK: return step_opening(sections->think->opening, s, byte);
    case AN_SECTION_THINKING:
    case AN_SECTION_CLOSING: return step_thinking(sections, s, byte, json);
    case AN_SECTION_THOUGHT:
    case AN_SECTION_START:
        if (byte == '\n') return AN_BYTE_NEWLINE;
        enter(s, AN_SECTION_ANSWER);
        return begin_call(&sections->calls, &s->call, AN_TOOL_AT_START, byte);
    case AN_SECTION_ANSWER: return step_calls(&sections->calls, &s->call, AN_TOOL_IN_TEXT, byte, json);
    }
    return AN_BYTE_REFUSED;
}
