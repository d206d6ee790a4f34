#include "text/tokenizer/json_scan.h"

#include <string.h>
#include <utf8proc.h>

enum { DEEPEST = 32 };

static const char escapes[] = "\"\\/bfnrt", escaped[] = "\"\\/\b\f\n\r\t";

static bool fail(an_json_scanner *scanner, const char *expected) {
    if (!scanner->expected) scanner->expected = expected;
    return false;
}

char an_json_scan_peek(an_json_scanner *scanner) {
    if (scanner->expected) return '\0';
    char *at = scanner->at;
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t') at++;
    scanner->at = at;
    return *at;
}

static bool take(an_json_scanner *scanner, char byte) {
    if (an_json_scan_peek(scanner) != byte) return false;
    scanner->at++;
    return true;
}

bool an_json_scan_item(an_json_scanner *scanner, char opening, size_t *count) {
    bool array = opening == '[';
    if (*count == 0 && !take(scanner, opening)) return fail(scanner, array ? "'['" : "'{'");
    if (take(scanner, array ? ']' : '}')) return false;
    if (*count > 0 && !take(scanner, ',')) return fail(scanner, array ? "',' or ']'" : "',' or '}'");
    *count += 1;
    return true;
}

/* The value of \uXXXX, or -1. */
static int32_t code_unit(const char *at) {
    if (at[0] != '\\' || at[1] != 'u') return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int letter = at[i] | 0x20;
        if (at[i] >= '0' && at[i] <= '9')
            unit = unit * 16 + at[i] - '0';
        else if (letter >= 'a' && letter <= 'f')
            unit = unit * 16 + letter - 'a' + 10;
        else
            return -1;
    }
    return unit;
}

/* The length of the escape at `at`, or 0 if it is malformed. */
static size_t read_escape(const char *at, int32_t *point) {
    const char *simple = memchr(escapes, at[1], sizeof escapes - 1);
    *point = simple ? (uint8_t)escaped[simple - escapes] : code_unit(at);
    if (simple) return 2;
    if (*point < 0xD800 || *point > 0xDFFF) return *point < 0 ? 0 : 6;
    int32_t low = code_unit(at + 6);
    if (*point >= 0xDC00 || low < 0xDC00 || low > 0xDFFF) return 0;
    *point = 0x10000 + ((*point - 0xD800) << 10) + (low - 0xDC00);
    return 12;
}

bool an_json_scan_string(an_json_scanner *scanner, an_json_bytes *raw) {
    if (!take(scanner, '"')) return fail(scanner, "a string");
    char *start = scanner->at, *at = start;
    for (;;) {
        while ((uint8_t)*at >= ' ' && *at != '"' && *at != '\\') at++;
        scanner->at = at;
        if (*at == '"') break;
        if (*at != '\\') return fail(scanner, "the rest of a string");
        int32_t point;
        size_t length = read_escape(at, &point);
        if (!length) return fail(scanner, "an escape for a whole character");
        at += length;
    }
    scanner->at++;
    *raw = (an_json_bytes){start, (size_t)(at - start)};
    return true;
}

bool an_json_scan_key(an_json_scanner *scanner, an_json_bytes *raw) {
    return an_json_scan_string(scanner, raw) && (take(scanner, ':') || fail(scanner, "':'"));
}

static bool skip_digits(an_json_scanner *scanner) {
    const char *start = scanner->at;
    while (*scanner->at >= '0' && *scanner->at <= '9') scanner->at++;
    return scanner->at != start || fail(scanner, "a digit");
}

static bool skip_byte(an_json_scanner *scanner, char one, char other) {
    if (*scanner->at != one && *scanner->at != other) return false;
    scanner->at++;
    return true;
}

static void skip_number(an_json_scanner *scanner) {
    skip_byte(scanner, '-', '-');
    if (!skip_byte(scanner, '0', '0') && !skip_digits(scanner)) return;
    if (skip_byte(scanner, '.', '.') && !skip_digits(scanner)) return;
    if (!skip_byte(scanner, 'e', 'E')) return;
    skip_byte(scanner, '+', '-');
    skip_digits(scanner);
}

static void skip_word(an_json_scanner *scanner) {
    static const char *const words[] = {"true", "false", "null"};
    for (size_t i = 0; i < AN_COUNT(words); i++) {
        if (strncmp(scanner->at, words[i], strlen(words[i])) != 0) continue;
        scanner->at += strlen(words[i]);
        return;
    }
    fail(scanner, "a value");
}

size_t an_json_scan_skip(an_json_scanner *scanner, int depth) {
    size_t count = 0;
    an_json_bytes string;
    char first = an_json_scan_peek(scanner);
    if (first == '"') {
        an_json_scan_string(scanner, &string);
    } else if (first == '[' || first == '{') {
        if (depth >= DEEPEST) fail(scanner, "at most 32 levels of nesting");
        while (an_json_scan_item(scanner, first, &count) && (first == '[' || an_json_scan_key(scanner, &string)))
            an_json_scan_skip(scanner, depth + 1);
    } else if (first == '-' || (first >= '0' && first <= '9')) {
        skip_number(scanner);
    } else if (!scanner->expected) {
        skip_word(scanner);
    }
    return count;
}

an_json_bytes an_json_scan_unescape(an_json_bytes raw, char *to) {
    size_t length = 0;
    for (const char *at = raw.bytes, *end = at + raw.length; at < end;) {
        if (*at != '\\') {
            to[length++] = *at++;
            continue;
        }
        int32_t point;
        at += read_escape(at, &point);
        length += (size_t)utf8proc_encode_char(point, (uint8_t *)to + length);
    }
    return (an_json_bytes){to, length};
}
