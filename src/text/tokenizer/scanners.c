#include "text/tokenizer/scanners.h"

#include <string.h>

#include "text/tokenizer/unicode.h"

struct an_piece_scanner {
    const char *regex;
    unsigned word;   /* the classes that words are made of */
    int most_digits; /* in one piece */
};

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)|"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SPACES "[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* Granite 4 and SmolLM3 have Llama 3's. The Digits stage has no expression. */
enum { GPT2, QWEN2, LLAMA3, QWEN35, DIGITS };
static const an_piece_scanner scanners[] = {
    [GPT2] = {.regex = "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"},
    [QWEN2] = {.regex = CONTRACTION LEAD "\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+" SPACES,
               .word = AN_CHAR_LETTER,
               .most_digits = 1},
    [LLAMA3] = {.regex = CONTRACTION LEAD "\\p{L}+|\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+" SPACES,
                .word = AN_CHAR_LETTER,
                .most_digits = 3},
    [QWEN35] = {.regex = CONTRACTION LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+" SPACES,
                .word = AN_CHAR_LETTER | AN_CHAR_MARK,
                .most_digits = 1},
    [DIGITS] = {.regex = NULL},
};

enum { SPACE = AN_CHAR_BLANK | AN_CHAR_NEWLINE, SYMBOL = AN_CHAR_OTHER | AN_CHAR_MARK, LONG_S = 0x17F };

const an_piece_scanner *an_piece_scanner_find(const char *regex) {
    for (size_t i = 0; i < AN_COUNT(scanners); i++)
        if (scanners[i].regex && strcmp(scanners[i].regex, regex) == 0) return &scanners[i];
    return NULL;
}

const an_piece_scanner *an_piece_scanner_gpt2(void) { return &scanners[GPT2]; }
const an_piece_scanner *an_piece_scanner_digits(void) { return &scanners[DIGITS]; }

/* Steps over one character if it is in one of the classes. */
static inline __attribute__((always_inline)) bool take(const char **at, const char *end, unsigned classes) {
    const char *next = *at;
    if (next == end || !(an_unicode_class(an_utf8_take(&next)) & classes)) return false;
    *at = next;
    return true;
}

static inline bool take_all(const char **at, const char *end, unsigned classes) {
    const char *start = *at;
    while (take(at, end, classes)) continue;
    return *at != start;
}

static int32_t take_letter(const char **at, const char *end, bool any_case) {
    int32_t point = *at < end ? an_utf8_take(at) : 0;
    if (!any_case) return point;
    if (point == LONG_S) return 's';
    return point >= 'A' && point <= 'Z' ? point - 'A' + 'a' : point;
}

/* 's|'t|'re|'ve|'m|'ll|'d */
static const char *contraction_end(const char *at, const char *end, bool any_case) {
    if (*at != '\'') return NULL;
    at++;
    int32_t first = take_letter(&at, end, any_case);
    if (first == 's' || first == 't' || first == 'm' || first == 'd') return at;
    int32_t second = take_letter(&at, end, any_case);
    return ((first == 'r' || first == 'v') && second == 'e') || (first == 'l' && second == 'l') ? at : NULL;
}

/* \s*[\r\n]+ if `lines`, then \s+(?!\S)|\s+, which leaves the last space to the word that follows. */
static const char *spaces_end(const char *start, const char *end, bool lines) {
    const char *at = start, *last = start, *line_end = NULL;
    for (const char *next = at; take(&next, end, SPACE); at = next) {
        last = at;
        if (lines && (*at == '\r' || *at == '\n')) line_end = next;
    }
    if (line_end) return line_end;
    return at == end || last == start ? at : last;
}

static const char *gpt2_piece_end(const char *start, const char *end) {
    const char *at = contraction_end(start, end, false);
    if (at) return at;
    at = start + (*start == ' ');
    if (take_all(&at, end, AN_CHAR_LETTER) || take_all(&at, end, AN_CHAR_NUMBER) || take_all(&at, end, SYMBOL))
        return at;
    return spaces_end(start, end, false);
}

/* Qwen's and Llama's, which differ only in the two fields of their rows. */
static const char *word_piece_end(const an_piece_scanner *scanner, const char *at, const char *end) {
    const char *next = contraction_end(at, end, true);
    if (next) return next;

    unsigned symbol = SYMBOL & ~scanner->word;
    next = at;
    take(&next, end, symbol | AN_CHAR_BLANK);
    if (take_all(&next, end, scanner->word)) return next;

    next = at;
    for (int i = 0; i < scanner->most_digits; i++) take(&next, end, AN_CHAR_NUMBER);
    if (next != at) return next;

    next = at + (*at == ' ');
    if (!take_all(&next, end, symbol)) return spaces_end(at, end, true);
    take_all(&next, end, AN_CHAR_NEWLINE);
    return next;
}

static const char *digits_piece_end(const char *at, const char *end) {
    if (take(&at, end, AN_CHAR_DIGIT)) return at;
    for (const char *next = at; at < end; at = next)
        if (an_unicode_class(an_utf8_take(&next)) & AN_CHAR_DIGIT) break;
    return at;
}

const char *an_piece_scanner_next(const an_piece_scanner *scanner, const char *at, const char *end) {
    if (scanner == &scanners[GPT2]) return gpt2_piece_end(at, end);
    if (scanner == &scanners[DIGITS]) return digits_piece_end(at, end);
    return word_piece_end(scanner, at, end);
}
