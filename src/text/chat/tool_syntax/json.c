/* json.c: a call is a row of parts. All but the name and the arguments are fixed text:
 *
 *   <tool_call>  {"     name": "  weather"  , "    arguments": {  "city": "Rome"}  }     </tool_call>
 *   OPENER       BRACE  NAME_KEY  NAME      COMMA  KEY            ARGUMENTS        TAIL  CLOSER
 *
 * A call without tags may have TYPE, which is "type": "function", before its name. */
#include "text/chat/tool_syntax/json.h"

#define OPENING_TAG "<tool_call>"
#define CLOSING_TAG "</tool_call>"

enum { WIDEST_GAP = 10 };

typedef enum { OPENER, BRACE, TYPE, NAME_KEY, NAME, COMMA, KEY, ARGUMENTS, TAIL, CLOSER, WHOLE } call_part;

/* The state's flags. */
enum { TAGGED = 1, IN_REASONING = 2, TYPED = 4, SAYS_PARAMETERS = 8, IN_STRING = 16, ESCAPED = 32 };

/* In a part's fixed text, a space, a newline or a tilde stands for white space, and shows what is usual there. The
 * tilde means none. */
static const struct {
    const char *text;
    an_tool_stage stage;
} parts[] = {
    [OPENER] = {OPENING_TAG, AN_TOOL_HEAD},
    [BRACE] = {"\n{~\"", AN_TOOL_HEAD},
    [TYPE] = {"type\"~: \"function\"~, \"", AN_TOOL_HEAD},
    [NAME_KEY] = {"name\"~: \"", AN_TOOL_HEAD},
    [NAME] = {"", AN_TOOL_HEAD},
    [COMMA] = {"~, \"", AN_TOOL_NAMED},
    [KEY] = {"arguments\"~: {", AN_TOOL_NEAR_ARGUMENTS},
    [ARGUMENTS] = {"", AN_TOOL_ARGUMENTS},
    [TAIL] = {"~}", AN_TOOL_TAIL},
    [CLOSER] = {"\n" CLOSING_TAG, AN_TOOL_TAIL},
    [WHOLE] = {"", AN_TOOL_WHOLE},
};

static const char *fixed_text(const an_tool_state *s) {
    if (s->part == BRACE && !(s->flags & TAGGED)) return "~{~\"";
    if (s->part == KEY && (s->flags & SAYS_PARAMETERS)) return "parameters\"~: {";
    return parts[s->part].text;
}

static bool has_tags(const an_toolset *set) { return an_tool_opener(set->syntax) != NULL; }
static bool is_gap(char mark) { return mark == ' ' || mark == '\n' || mark == '~'; }
static bool is_space(uint8_t byte) { return byte == ' ' || byte == '\n' || byte == '\t'; }

static void set_flag(an_tool_state *s, unsigned flag, bool on) {
    s->flags = (uint8_t)(on ? s->flags | flag : s->flags & ~flag);
}

static void enter(an_tool_state *s, call_part part) {
    s->part = (uint8_t)part;
    s->stage = (uint8_t)parts[part].stage;
    s->at = 0;
    s->gap = 0;
}

/* The last byte of a part's fixed text has been taken. False if the call cannot go on, as there is no tool to call. */
static bool leave(const an_toolset *set, an_tool_state *s) {
    call_part next = s->part + 1;
    if (s->part == OPENER) s->sure = !(s->flags & IN_REASONING);
    if (s->part == BRACE) {
        if (!has_tags(set) && !s->gap) s->sure = true; /* Llama begins no other reply with a brace and a quote */
        next = NAME_KEY;
    }
    if (s->part == TAIL && !(s->flags & TAGGED)) next = WHOLE;
    enter(s, next);
    if (next == NAME) an_tool_begin_name(set, s);
    if (next == ARGUMENTS) s->depth = 1;
    return set->count > 0;
}

/* A sure call has no more white space than usual, or a weak model could spend its budget on that. */
static bool widen_gap(an_tool_state *s, char usual, uint8_t byte) {
    s->gap++;
    return s->sure ? s->gap == 1 && byte == (uint8_t)usual : s->gap <= WIDEST_GAP;
}

static bool step_fixed_text(const an_toolset *set, an_tool_state *s, uint8_t byte) {
    const char *text = fixed_text(s);
    if (is_gap(text[s->at])) {
        if (is_space(byte)) return widen_gap(s, text[s->at], byte);
        s->at++;
    }
    if (byte != (uint8_t)text[s->at]) return false;
    s->at++;
    if (!text[s->at]) return leave(set, s);
    s->gap = 0;
    return true;
}

static bool step_name(const an_toolset *set, an_tool_state *s, uint8_t byte) {
    if (byte != '"') return an_tool_extend_name(set, s, byte);
    if (!an_tool_name_is_whole(set, s)) return false;
    enter(s, COMMA);
    return true;
}

/* It looks only for the brace that ends them. */
static void step_arguments(an_tool_state *s, uint8_t byte) {
    if (s->flags & ESCAPED) {
        s->flags ^= ESCAPED;
    } else if (byte == '\\') {
        s->flags |= ESCAPED;
    } else if (byte == '"') {
        s->flags ^= IN_STRING;
    } else if (!(s->flags & IN_STRING)) {
        if (byte == '{') s->depth++;
        if (byte == '}') s->depth--;
        if (!s->depth) enter(s, TAIL);
    }
}

static bool step_after_call(const an_toolset *set, an_tool_state *s, uint8_t byte) {
    if (is_space(byte)) return widen_gap(s, '\n', byte);
    if (an_tool_is_last(set, s)) return false;
    set_flag(s, TYPED, false);
    enter(s, s->flags & TAGGED ? OPENER : BRACE);
    return step_fixed_text(set, s, byte);
}

static bool step_outside_arguments(const an_toolset *set, an_tool_state *s, uint8_t byte) {
    if (s->part == NAME) return step_name(set, s, byte);
    if (s->part == WHOLE) return step_after_call(set, s, byte);
    if (s->part == NAME_KEY && !s->at && byte == 't' && !(s->flags & (TYPED | TAGGED))) {
        s->flags |= TYPED;
        enter(s, TYPE);
    }
    if (s->part == KEY && !s->at) set_flag(s, SAYS_PARAMETERS, byte == 'p');
    return step_fixed_text(set, s, byte);
}

static bool step(const an_toolset *set, an_tool_state *s, uint8_t byte, an_tool_json *json) {
    if (s->part == ARGUMENTS) {
        step_arguments(s, byte);
    } else {
        if (!step_outside_arguments(set, s, byte)) return false;
        if (s->part != ARGUMENTS) return true;
    }
    json->bytes[0] = (char)byte;
    json->length = 1;
    return true;
}

static bool may_begin(const an_toolset *set, an_tool_place place, bool tagged, uint8_t byte) {
    if (tagged && !has_tags(set)) return false;
    if (place == AN_TOOL_IN_REASONING) return tagged && set->count;
    if (set->without_text) return place == AN_TOOL_AT_START && (has_tags(set) ? tagged : byte == '{');
    return tagged || (place == AN_TOOL_AT_START && (byte == '{' || is_space(byte)));
}

static bool begin(const an_toolset *set, an_tool_state *s, an_tool_place place, uint8_t byte) {
    bool tagged = byte == (uint8_t)OPENING_TAG[0];
    if (!may_begin(set, place, tagged, byte)) return false;
    set_flag(s, TAGGED, tagged);
    set_flag(s, IN_REASONING, place == AN_TOOL_IN_REASONING);
    s->sure = set->without_text && place != AN_TOOL_IN_REASONING;
    enter(s, tagged ? OPENER : BRACE);
    return step_fixed_text(set, s, byte);
}

static int usual_byte(const an_toolset *set, const an_tool_state *s) {
    if (s->part == KEY && !s->at) return has_tags(set) ? 'a' : 'p';
    const char *text = fixed_text(s);
    if (!*text) return 0;
    char mark = text[s->at];
    if (!is_gap(mark)) return mark;
    return mark == '~' || s->gap ? text[s->at + 1] : mark;
}

const an_tool_syntax an_tool_syntax_tagged_json = {
    .markers = {OPENING_TAG, CLOSING_TAG},
    .writer = OPENING_TAG "\n{\"name\": {{ name | tojson }}, \"arguments\": {{ arguments | tojson }}}\n" CLOSING_TAG,
    .instruction = OPENING_TAG "\n{\"name\": ",
    .arguments_are_json = true,
    .begin = begin,
    .step = step,
    .usual_byte = usual_byte,
};

const an_tool_syntax an_tool_syntax_bare_json = {
    .writer = "{\"name\": {{ name | tojson }}, \"parameters\": {{ arguments | tojson }}}",
    .arguments_are_json = true,
    .begin = begin,
    .step = step,
    .usual_byte = usual_byte,
};
