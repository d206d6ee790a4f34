#include "text/chat/tools.h"

enum { WIDEST_GAP = 10 };

static const an_tool_format TAGGED = {true, "arguments",
                                      "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"x\": 1}}\n</tool_call>"};
static const an_tool_format BARE = {false, "parameters", "{\"name\": \"f\", \"parameters\": {\"x\": 1}}"};

const an_tool_format *const an_tool_formats[] = {&TAGGED, &BARE, NULL};

/* The fixed text of a part. A space, a newline or a tilde stands for white space, and shows what is usual there;
 * the tilde means none. */
static const char *pattern_of(const an_calling *s) {
    switch (s->part) {
    case AN_CALL_OPENER: return "<tool_call>";
    case AN_CALL_BRACE: return s->tagged ? "\n{~\"" : "~{~\"";
    case AN_CALL_TYPE: return "type\"~: \"function\"~, \"";
    case AN_CALL_NAME_KEY: return "name\"~: \"";
    case AN_CALL_COMMA: return "~, \"";
    case AN_CALL_KEY: return s->other_key ? "parameters\"~: {" : "arguments\"~: {";
    case AN_CALL_TAIL: return "~}";
    case AN_CALL_CLOSER: return "\n</tool_call>";
    default: return "";
    }
}

static bool is_gap(char mark) { return mark == ' ' || mark == '\n' || mark == '~'; }
static bool is_space(uint8_t byte) { return byte == ' ' || byte == '\n' || byte == '\t'; }

static bool enter(an_calling *s, an_calling_part part) {
    s->part = (uint8_t)part;
    s->at = 0;
    s->gap = 0;
    return true;
}

/* The part's last byte has been taken. */
static bool leave(const an_toolset *set, an_calling *s) {
    switch (s->part) {
    case AN_CALL_OPENER: s->sure = !s->in_thought; return enter(s, AN_CALL_BRACE) && set->count;
    case AN_CALL_BRACE:
        s->sure |= !set->format->tagged && !s->gap; /* Llama begins no other reply with a brace and a quote */
        return enter(s, AN_CALL_NAME_KEY) && set->count;
    case AN_CALL_NAME_KEY:
        s->first = 0;
        s->last = (uint16_t)set->count;
        return enter(s, AN_CALL_NAME);
    case AN_CALL_KEY: s->depth = 1; return enter(s, AN_CALL_ARGUMENTS);
    case AN_CALL_TAIL: return enter(s, s->tagged ? AN_CALL_CLOSER : AN_CALL_WHOLE);
    default: return enter(s, s->part + 1);
    }
}

/* A sure call has no more white space than usual, or a weak model could spend its budget on that. */
static bool widen_gap(an_calling *s, char mark, uint8_t byte) {
    s->gap++;
    return s->sure ? s->gap == 1 && byte == (uint8_t)mark : s->gap <= WIDEST_GAP;
}

static bool step_pattern(const an_toolset *set, an_calling *s, uint8_t byte) {
    const char *pattern = pattern_of(s);
    if (is_gap(pattern[s->at])) {
        if (is_space(byte)) return widen_gap(s, pattern[s->at], byte);
        s->at++;
    }
    if (byte != (uint8_t)pattern[s->at++]) return false;
    if (!pattern[s->at]) return leave(set, s);
    s->gap = 0;
    return true;
}

static bool step_name(const an_toolset *set, an_calling *s, uint8_t byte) {
    if (byte == '"') return !set->tools[s->first].name[s->at] && enter(s, AN_CALL_COMMA);
    while (s->first < s->last && (uint8_t)set->tools[s->first].name[s->at] < byte) s->first++;
    while (s->first < s->last && (uint8_t)set->tools[s->last - 1].name[s->at] > byte) s->last--;
    s->at++;
    return byte && s->first < s->last;
}

static bool step_arguments(an_calling *s, uint8_t byte) {
    if (!s->in_string) s->depth += (uint32_t)((byte == '{') - (byte == '}'));
    if (!s->escaped && byte == '"') s->in_string = !s->in_string;
    s->escaped = !s->escaped && byte == '\\';
    return s->depth || enter(s, AN_CALL_TAIL);
}

static bool step_after(const an_toolset *set, an_calling *s, uint8_t byte) {
    if (is_space(byte)) return widen_gap(s, '\n', byte);
    if (an_calling_is_last(set, s)) return false;
    s->typed = false;
    enter(s, s->tagged ? AN_CALL_OPENER : AN_CALL_BRACE);
    return step_pattern(set, s, byte);
}

bool an_calling_step(const an_toolset *set, an_calling *s, uint8_t byte) {
    if (s->part == AN_CALL_NAME) return step_name(set, s, byte);
    if (s->part == AN_CALL_ARGUMENTS) return step_arguments(s, byte);
    if (s->part == AN_CALL_WHOLE) return step_after(set, s, byte);
    if (s->part == AN_CALL_NAME_KEY && !s->at && byte == 't' && !s->typed && !s->tagged) {
        s->typed = true;
        enter(s, AN_CALL_TYPE);
    }
    if (s->part == AN_CALL_KEY && !s->at) s->other_key = byte == 'p';
    return step_pattern(set, s, byte);
}

static bool may_begin(const an_toolset *set, an_calling_place place, bool tagged, uint8_t byte) {
    if (tagged && !set->format->tagged) return false;
    if (place == AN_IN_THOUGHT) return tagged && set->count;
    if (set->without_text) return place == AN_AT_START && byte == (set->format->tagged ? '<' : '{');
    return tagged || (place == AN_AT_START && (byte == '{' || is_space(byte)));
}

bool an_calling_begin(const an_toolset *set, an_calling *s, an_calling_place place, uint8_t byte) {
    *s = (an_calling){0};
    bool tagged = byte == '<';
    if (!set->format || !may_begin(set, place, tagged, byte)) return false;
    *s = (an_calling){.part = tagged ? AN_CALL_OPENER : AN_CALL_BRACE,
                      .tagged = tagged,
                      .sure = set->without_text && place != AN_IN_THOUGHT,
                      .in_thought = place == AN_IN_THOUGHT};
    return an_calling_step(set, s, byte);
}

int an_calling_usual_byte(const an_toolset *set, const an_calling *s) {
    if (s->part == AN_CALL_KEY && !s->at) return set->format->key[0];
    const char *pattern = pattern_of(s);
    if (!*pattern) return 0;
    char mark = pattern[s->at];
    if (!is_gap(mark)) return mark;
    return mark == '~' || s->gap ? pattern[s->at + 1] : mark;
}
