#include "text/jinja/lexer.h"

#include <utf8proc.h>

#include "text/jinja/number.h"
#include "text/jinja/text.h"

/* Jinja reads every line ending as \n, and drops the last one. */
jinja_lexer an_jinja_lexer(jinja_run *run, const char *source, size_t length) {
    jinja_value text = an_jinja_string(run, source, length, 0), newline = jinja_literal(run, "\n");
    if (text.length && an_jinja_point_at(text, 0) == 0xFEFF) text = jinja_part(text, 3, text.length);
    text = an_jinja_replace(run, text, jinja_literal(run, "\r\n"), newline, -1);
    text = an_jinja_replace(run, text, jinja_literal(run, "\r"), newline, -1);
    if (text.length && jinja_bytes(text)[text.length - 1] == '\n') text.length--;
    return (jinja_lexer){.run = run, .source = text, .line = 1};
}

static char peek(const jinja_lexer *lexer, size_t ahead) {
    if (lexer->at + ahead >= lexer->source.length) return '\0';
    return jinja_bytes(lexer->source)[lexer->at + ahead];
}

static bool at_end(const jinja_lexer *lexer) { return lexer->at == lexer->source.length || !jinja_ok(lexer->run); }
static bool is_one_of(char byte, const char *set) { return byte && strchr(set, byte); }
static jinja_value rest(const jinja_lexer *lexer) { return jinja_part(lexer->source, lexer->at, lexer->source.length); }

static void advance(jinja_lexer *lexer, size_t count) {
    for (size_t i = 0; i < count && !at_end(lexer); i++) {
        if (peek(lexer, 0) == '\n') lexer->line++;
        lexer->at++;
    }
}

static jinja_value strip_space(jinja_lexer *lexer, jinja_value text, jinja_side side) {
    return an_jinja_strip(lexer->run, text, jinja_empty(JINJA_NONE), side);
}

static void skip_space(jinja_lexer *lexer) {
    advance(lexer, rest(lexer).length - strip_space(lexer, rest(lexer), JINJA_LEFT).length);
}

/* ---- Between tags ---- */

static bool at_tag(const jinja_lexer *lexer) { return peek(lexer, 0) == '{' && is_one_of(peek(lexer, 1), "{%#"); }

/* Takes the end of the current tag, with the white space that goes with it, if it is next. */
static bool close_tag(jinja_lexer *lexer) {
    bool print = lexer->inside == '{';
    char sign = peek(lexer, 0);
    size_t skip = sign == '-' || (sign == '+' && !print);
    if (peek(lexer, skip) != (print ? '}' : lexer->inside) || peek(lexer, skip + 1) != '}') return false;
    advance(lexer, skip + 2);
    if (sign == '-')
        skip_space(lexer);
    else if (!print && sign != '+' && peek(lexer, 0) == '\n')
        advance(lexer, 1);
    lexer->inside = 0;
    return true;
}

static void open_tag(jinja_lexer *lexer) {
    lexer->inside = peek(lexer, 1);
    advance(lexer, is_one_of(peek(lexer, 2), "+-") ? 3 : 2);
}

static void skip_comments(jinja_lexer *lexer) {
    while (!lexer->inside && at_tag(lexer) && peek(lexer, 1) == '#' && jinja_ok(lexer->run)) {
        lexer->run->line = lexer->line;
        open_tag(lexer);
        while (!at_end(lexer) && !close_tag(lexer)) advance(lexer, 1);
        if (lexer->inside) an_jinja_fail(lexer->run, ANNEAL_INVALID, "a comment is never closed");
    }
}

static jinja_value scan_text(jinja_lexer *lexer) {
    size_t start = lexer->at;
    while (!at_end(lexer) && !at_tag(lexer)) advance(lexer, 1);
    jinja_value text = jinja_part(lexer->source, start, lexer->at);
    if (peek(lexer, 2) == '-') return strip_space(lexer, text, JINJA_RIGHT);
    if (at_end(lexer) || peek(lexer, 1) == '{' || peek(lexer, 2) == '+') return text;
    /* A block or a comment with only white space before it on its line takes that along. */
    const char *source = jinja_bytes(lexer->source);
    size_t line = lexer->at;
    while (line > start && source[line - 1] != '\n') line--;
    bool begins_line = line == 0 || source[line - 1] == '\n';
    bool blank = !strip_space(lexer, jinja_part(lexer->source, line, lexer->at), JINJA_LEFT).length;
    return begins_line && blank ? jinja_part(lexer->source, start, line) : text;
}

/* ---- Inside tags ---- */

static int digit_value(char byte) {
    if (byte >= '0' && byte <= '9') return byte - '0';
    return is_one_of(byte, "abcdefABCDEF") ? (byte | 0x20) - 'a' + 10 : 16;
}

static int32_t scan_code_point(jinja_lexer *lexer, int base, int fewest, int most) {
    int64_t point = 0;
    int count = 0;
    for (; count < most && digit_value(peek(lexer, 0)) < base; count++) {
        point = point * base + digit_value(peek(lexer, 0));
        advance(lexer, 1);
    }
    if (count >= fewest && point <= 0x10FFFF && utf8proc_codepoint_valid((int32_t)point)) return (int32_t)point;
    an_jinja_fail(lexer->run, ANNEAL_INVALID, "an escape in a string names no character");
    return 0;
}

/* After a backslash, which stays if it begins no escape. */
static int32_t scan_escape(jinja_lexer *lexer) {
    static const char letters[] = "\\'\"abfnrtv", points[] = "\\'\"\a\b\f\n\r\t\v";
    char letter = peek(lexer, 0);
    if (digit_value(letter) < 8) return scan_code_point(lexer, 8, 1, 3);
    if (letter == 'N') an_jinja_fail(lexer->run, ANNEAL_UNSUPPORTED, "the escape `\\N` is not supported");
    if (!is_one_of(letter, letters) && !is_one_of(letter, "xuU")) return '\\';
    advance(lexer, 1);
    if (letter == 'x') return scan_code_point(lexer, 16, 2, 2);
    if (letter == 'u') return scan_code_point(lexer, 16, 4, 4);
    if (letter == 'U') return scan_code_point(lexer, 16, 8, 8);
    return points[strchr(letters, letter) - letters];
}

static jinja_value scan_string(jinja_lexer *lexer) {
    char quote = peek(lexer, 0);
    jinja_value string = jinja_empty(JINJA_STRING);
    advance(lexer, 1);
    while (!at_end(lexer) && peek(lexer, 0) != quote) {
        char byte = peek(lexer, 0);
        advance(lexer, 1);
        if (byte != '\\')
            an_jinja_append_bytes(lexer->run, &string, &byte, 1, 0);
        else if (peek(lexer, 0) == '\n')
            advance(lexer, 1);
        else
            an_jinja_append_point(lexer->run, &string, scan_escape(lexer), 0);
    }
    if (at_end(lexer)) an_jinja_fail(lexer->run, ANNEAL_INVALID, "a string is never closed");
    advance(lexer, 1);
    return string;
}

static bool is_name_byte(char byte) {
    return byte == '_' || digit_value(byte) < 10 || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

static void scan_symbol(jinja_lexer *lexer) {
    char first = peek(lexer, 0), second = peek(lexer, 1);
    if (!is_one_of(first, "+-*/%~()[]{}=!<>.:|,"))
        an_jinja_fail(lexer->run, ANNEAL_INVALID, "unexpected `%.*s`", (int)an_jinja_next_character(rest(lexer), 0),
                      jinja_bytes(rest(lexer)));
    if (is_one_of(first, "([{")) lexer->brackets++;
    if (is_one_of(first, ")]}") && lexer->brackets) lexer->brackets--;
    bool two = (is_one_of(first, "=!<>") && second == '=') || (is_one_of(first, "*/") && second == first);
    advance(lexer, two ? 2 : 1);
}

static jinja_token_kind scan_in_tag(jinja_lexer *lexer, jinja_value *value) {
    char first = peek(lexer, 0);
    if (!lexer->brackets && close_tag(lexer)) return TOKEN_CLOSE;
    if (first == '\'' || first == '"') {
        *value = scan_string(lexer);
        return TOKEN_STRING;
    }
    if (digit_value(first) < 10) {
        bool after_dot = jinja_bytes(lexer->source)[lexer->at - 1] == '.'; /* rows.0.1 holds no float */
        advance(lexer, an_jinja_scan_number(lexer->run, rest(lexer), after_dot, value));
        return TOKEN_NUMBER;
    }
    if (!is_name_byte(first)) {
        scan_symbol(lexer);
        return TOKEN_SYMBOL;
    }
    while (!at_end(lexer) && is_name_byte(peek(lexer, 0))) advance(lexer, 1);
    return TOKEN_NAME;
}

jinja_token an_jinja_next_token(jinja_lexer *lexer) {
    uint32_t parser_line = lexer->run->line;
    skip_comments(lexer);
    if (lexer->inside) skip_space(lexer);
    jinja_token token = {.line = lexer->line, .value = jinja_undefined()};
    size_t start = lexer->at;
    lexer->run->line = lexer->line;
    if (at_end(lexer)) {
        token.kind = TOKEN_END;
    } else if (lexer->inside) {
        token.kind = scan_in_tag(lexer, &token.value);
    } else if (at_tag(lexer)) {
        open_tag(lexer);
        token.kind = lexer->inside == '{' ? TOKEN_OPEN_PRINT : TOKEN_OPEN_BLOCK;
    } else {
        token.kind = TOKEN_TEXT;
        token.value = scan_text(lexer);
    }
    token.spelling = jinja_part(lexer->source, start, lexer->at);
    if (!jinja_ok(lexer->run)) token.kind = TOKEN_END;
    lexer->run->line = parser_line;
    return token;
}
