#include "mil/parse/tokens.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/utf8.h"

enum { LONGEST_WORD = 1024, TOKEN_WORK = 64 };

void an_parse_fail(an_mil_parser *p, an_place place, an_code code, const char *format, ...) {
    if (!an_parse_ok(p)) return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(p->fault.message, sizeof p->fault.message, format, arguments);
    va_end(arguments);
    p->fault.code = code;
    p->fault_place = place;
    p->at = p->end;
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_'; }

static size_t word_length(const char *text) {
    size_t length = 0;
    while (is_letter(text[length]) || is_digit(text[length])) length++;
    return length;
}

void an_parse_wanted(an_mil_parser *p, const char *wanted) {
    an_place place = an_parse_place(p);
    unsigned char next = (unsigned char)*p->at;
    if (p->at == p->end)
        an_parse_fail(p, place, ANNEAL_INVALID, "expected %s, found the end of the text", wanted);
    else if (next < ' ' || next > '~')
        an_parse_fail(p, place, ANNEAL_INVALID, "expected %s, found the byte 0x%02X", wanted, next);
    else
        an_parse_fail(p, place, ANNEAL_INVALID, "expected %s, found '%.*s'", wanted,
                      (int)an_min(an_max(word_length(p->at), 1), 40), p->at);
}

/* Not inlined, so that its error stays out of every token's frame. */
__attribute__((noinline)) static bool is_within_bounds(an_mil_parser *p, size_t bytes) {
    an_error fault;
    if (an_bounds_check(p->program->bounds, TOKEN_WORK, p->program->arena.bytes + bytes, &fault) == ANNEAL_OK)
        return true;
    an_parse_fail(p, an_parse_place(p), fault.code, "%s", fault.message);
    return false;
}

/* Whether parsing may go on, with a token that is about to take `bytes` of the arena. */
static bool goes_on(an_mil_parser *p, size_t bytes) {
    const an_bounds *bounds = &p->program->bounds;
    return an_parse_ok(p) && ((!bounds->watch && !bounds->memory) || is_within_bounds(p, bytes));
}

void *an_parse_keep(an_mil_parser *p, const void *bytes, size_t size) {
    if (!goes_on(p, size)) return NULL;
    void *memory = bytes ? an_arena_copy(&p->program->arena, bytes, size) : an_arena_alloc(&p->program->arena, size);
    if (!memory) an_parse_fail(p, an_parse_place(p), ANNEAL_NO_MEMORY, "out of memory");
    return memory;
}

void an_parse_move(an_mil_parser *p, const char *to) {
    for (;; to++) {
        if (*to == ' ' || *to == '\t' || *to == '\r') continue;
        if (*to == '/' && to[1] == '/') to += strcspn(to, "\n");
        if (*to != '\n') break;
        p->line++;
        p->line_start = to + 1;
    }
    p->at = to;
}

void an_parse_expect(an_mil_parser *p, char mark) {
    if (!an_parse_take(p, mark)) an_parse_wanted(p, (char[]){'\'', mark, '\'', 0});
}

bool an_parse_more(an_mil_parser *p, char close, size_t items_so_far) {
    if (an_parse_take(p, close)) return false;
    if (items_so_far && !an_parse_take(p, ','))
        an_parse_wanted(p, (char[]){'\'', ',', '\'', ' ', 'o', 'r', ' ', '\'', close, '\'', 0});
    return goes_on(p, 0);
}

an_mil_word an_parse_word(an_mil_parser *p, const char *what) {
    an_mil_word word = {p->at, is_letter(*p->at) ? word_length(p->at) : 0, an_parse_place(p)};
    if (word.length > LONGEST_WORD)
        an_parse_fail(p, word.place, ANNEAL_LIMIT, "a name has %zu characters, and the most is %d", word.length,
                      LONGEST_WORD);
    else if (word.length)
        an_parse_move(p, p->at + word.length);
    else
        an_parse_wanted(p, what);
    return word;
}

void an_parse_keyword(an_mil_parser *p, const char *keyword) {
    size_t length = word_length(p->at);
    if (an_text_is(p->at, length, keyword))
        an_parse_move(p, p->at + length);
    else
        an_parse_wanted(p, keyword);
}

/* The quote that closes the string at the cursor, or NULL. */
static const char *closing_quote(an_mil_parser *p) {
    const char *at = p->at + 1;
    for (; *at && *at != '"' && *at != '\n'; at++)
        if (*at == '\\' && at[1] && at[1] != '\n') at++;
    if (*at == '"') return at;
    an_parse_fail(p, an_parse_place(p), ANNEAL_INVALID, "this string does not end on its line");
    return NULL;
}

/* The character that the escape at `*at` stands for, or 0 if it is wrong. Moves past it. */
static char unescape(const char **at) {
    static const char letters[] = "abfnrtv\\\"'?", meanings[] = "\a\b\f\n\r\t\v\\\"'?", digits[] = "0123456789abcdef";
    const char *next = *at + 1;
    const char *letter = strchr(letters, *next);
    if (letter) {
        *at = next + 1;
        return meanings[letter - letters];
    }
    int base = *next == 'x' ? 16 : 8, number = 0;
    if (base == 16) next++;
    for (int i = 0; i < (base == 8 ? 3 : 2); i++) {
        const char *digit = memchr(digits, is_letter(*next) ? *next | 0x20 : *next, (size_t)base);
        if (!digit) break;
        number = number * base + (int)(digit - digits);
        next++;
    }
    *at = next;
    return (char)(number < 256 ? number : 0);
}

const char *an_parse_string(an_mil_parser *p) {
    if (*p->at != '"') an_parse_wanted(p, "a string");
    const char *close = an_parse_ok(p) ? closing_quote(p) : NULL;
    char *text = close ? an_parse_keep(p, NULL, (size_t)(close - p->at)) : NULL;
    if (!text) return NULL;
    size_t length = 0;
    const char *at = p->at + 1;
    while (at < close) {
        char c = *at;
        if (c == '\\')
            c = unescape(&at);
        else
            at++;
        text[length++] = c;
        if (!c) break;
    }
    if (strlen(text) != length || !an_is_utf8(text, length)) {
        an_parse_fail(p, an_parse_place(p), ANNEAL_INVALID,
                      "this string has a wrong escape or a zero, or is not UTF-8");
        return NULL;
    }
    an_parse_move(p, close + 1);
    return text;
}

void an_parse_skip_value(an_mil_parser *p) {
    size_t depth = 0;
    while (an_parse_ok(p) && (depth || (*p->at != ',' && *p->at != ']'))) {
        char next = *p->at;
        bool closes = next == ')' || next == ']' || next == '}' || next == '>';
        const char *last = next == '"' ? closing_quote(p) : p->at;
        if (!next || next == ';' || (closes && !depth)) an_parse_wanted(p, "the rest of a value");
        if (!last || !an_parse_ok(p)) return;
        if (next == '(' || next == '[' || next == '{' || next == '<') depth++;
        if (closes) depth--;
        an_parse_move(p, last + 1);
    }
}
