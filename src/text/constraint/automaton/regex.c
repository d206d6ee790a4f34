/* regex.c: the parser. It follows ECMA-262 with its "u" flag, as JSON Schema asks. So \d and \w are ASCII, and \s has
 * all of Unicode's spaces. */
#include "text/constraint/automaton/regex.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { DEEPEST = 32, MOST_REPEATS = 100000, END = -1 };

typedef struct {
    an_arena *arena;
    const char *at, *end;
    an_regex_range *set; /* the class being read */
    size_t set_count, set_capacity;
    bool negated;
    an_code code;
    an_error *error;
} parser;

static const an_regex_range EVERY_POINT[] = {{0, 0xD7FF}, {0xE000, AN_LAST_POINT}};
static const an_regex EMPTY = {.kind = AN_REGEX_EMPTY};
static const an_regex ANY = {.kind = AN_REGEX_ONE_OF, .ranges = EVERY_POINT, .range_count = 2};
static const an_regex ANYTHING = {.kind = AN_REGEX_REPEAT, .left = &ANY, .most = UINT32_MAX};

const an_regex *an_regex_anything(void) { return &ANYTHING; }

static const an_regex *fail(parser *p, an_code code, const char *why) {
    if (p->code == ANNEAL_OK) p->code = an_fail(p->error, code, "%s", why);
    p->at = p->end;
    return &EMPTY;
}

static const an_regex *make(parser *p, an_regex node) {
    const an_regex *copy = an_arena_copy(p->arena, &node, sizeof node);
    return copy ? copy : fail(p, ANNEAL_NO_MEMORY, "out of memory");
}

static int peek(const parser *p) { return p->at < p->end ? (unsigned char)*p->at : END; }
static bool is_one_of(int32_t c, const char *letters) { return c > 0 && c < 0x80 && strchr(letters, c); }

static bool skip(parser *p, const char *text) {
    size_t length = strlen(text);
    bool found = (size_t)(p->end - p->at) >= length && memcmp(p->at, text, length) == 0;
    if (found) p->at += length;
    return found;
}

static int32_t next_point(parser *p) {
    int32_t point = 0;
    utf8proc_ssize_t used = utf8proc_iterate((const uint8_t *)p->at, p->end - p->at, &point);
    if (used <= 0) {
        fail(p, ANNEAL_INVALID, "it ends too soon");
        return 0;
    }
    p->at += used;
    return point;
}

/* ---- Classes ---- */

static void add_range(parser *p, uint32_t first, uint32_t last) {
    if (an_reserve(&p->set, &p->set_capacity, p->set_count + 1, sizeof *p->set))
        p->set[p->set_count++] = (an_regex_range){first, last};
    else
        fail(p, ANNEAL_NO_MEMORY, "out of memory");
}

static void add_shorthand(parser *p, int letter) {
    static const an_regex_range digits[] = {{'0', '9'}}, words[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    static const an_regex_range spaces[] = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680},
                                            {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F},
                                            {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
    int small = letter | 0x20;
    const an_regex_range *ranges = small == 'd' ? digits : small == 'w' ? words : spaces;
    size_t count = small == 'd' ? AN_COUNT(digits) : small == 'w' ? AN_COUNT(words) : AN_COUNT(spaces);
    uint32_t next = 0;
    for (size_t i = 0; i < count; i++) {
        if (letter == small)
            add_range(p, ranges[i].first, ranges[i].last);
        else
            add_range(p, next, ranges[i].first - 1);
        next = ranges[i].last + 1;
    }
    if (letter != small) add_range(p, next, AN_LAST_POINT);
}

static bool is_letter(int32_t c) { return (unsigned)(c | 0x20) - 'a' < 26; }

static int32_t read_hex(parser *p, int digits) {
    char text[5] = "";
    for (int i = 0; i < digits && is_one_of(peek(p), "0123456789abcdefABCDEF"); i++) text[i] = *p->at++;
    if (!text[digits - 1]) fail(p, ANNEAL_INVALID, "an escape lacks hexadecimal digits");
    return (int32_t)strtol(text, NULL, 16);
}

/* After \u: four digits, two such escapes that are a surrogate pair, or any number of digits in braces. */
static int32_t read_code_point(parser *p) {
    int32_t point = 0;
    if (skip(p, "{")) {
        do point = point << 4 | read_hex(p, 1);
        while (p->code == ANNEAL_OK && point <= AN_LAST_POINT && !skip(p, "}"));
        if (point <= AN_LAST_POINT) return point;
        fail(p, ANNEAL_INVALID, "an escape is past the last character");
        return 0;
    }
    point = read_hex(p, 4);
    if (point >> 10 != 0xD800 >> 10 || !skip(p, "\\u")) return point;
    int32_t low = read_hex(p, 4);
    if (low >> 10 == 0xDC00 >> 10) return 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00);
    if (p->code == ANNEAL_OK) p->at -= strlen("\\uXXXX");
    return point;
}

/* Gives a character, or END after adding a shorthand such as \d to the class. */
static int32_t read_member(parser *p) {
    static const char letters[] = "tnrfv0", meanings[] = "\t\n\r\f\v";
    if (!skip(p, "\\")) return next_point(p);
    int32_t c = next_point(p);
    if (is_one_of(c, "dwsDWS")) {
        add_shorthand(p, c);
        return END;
    }
    if (is_one_of(c, letters)) return meanings[strchr(letters, c) - letters];
    if (c == 'x') return read_hex(p, 2);
    if (c == 'u') return read_code_point(p);
    if (c == 'c' && is_letter(peek(p))) return next_point(p) % 32;
    if (is_letter(c) || is_one_of(c, "123456789"))
        fail(p, ANNEAL_UNSUPPORTED,
             "it has a back-reference, a word boundary, a Unicode property or an unknown escape");
    return c;
}

static int by_first(const void *a, const void *b) {
    return (int)((const an_regex_range *)a)->first - (int)((const an_regex_range *)b)->first;
}

/* Writes the gaps between the ranges, which may overlap, and counts them. `to` has room for one more. */
static size_t complement(an_regex_range *from, size_t count, an_regex_range *to) {
    if (count) qsort(from, count, sizeof *from, by_first);
    size_t made = 0;
    uint32_t next = 0;
    for (size_t i = 0; i < count; i++) {
        if (from[i].first > next) to[made++] = (an_regex_range){next, from[i].first - 1};
        if (from[i].last >= next) next = from[i].last + 1;
    }
    if (next <= AN_LAST_POINT) to[made++] = (an_regex_range){next, AN_LAST_POINT};
    return made;
}

static const an_regex *end_class(parser *p) {
    size_t count = p->set_count, room = (count + 3) * sizeof(an_regex_range);
    an_regex_range *outside = an_arena_alloc(p->arena, room), *inside = an_arena_alloc(p->arena, room);
    if (!outside || !inside) return fail(p, ANNEAL_NO_MEMORY, "out of memory");
    if (!p->negated)
        count = complement(p->set, count, outside);
    else if (count)
        memcpy(outside, p->set, count * sizeof *outside);
    outside[count++] = (an_regex_range){0xD800, 0xDFFF};
    p->set_count = 0;
    p->negated = false;
    count = complement(outside, count, inside);
    return make(p, (an_regex){.kind = AN_REGEX_ONE_OF, .ranges = inside, .range_count = count});
}

static const an_regex *read_class(parser *p) {
    p->negated = skip(p, "^");
    if (peek(p) == ']') return fail(p, ANNEAL_UNSUPPORTED, "validators disagree on a class that begins with ]");
    while (p->code == ANNEAL_OK && !skip(p, "]")) {
        int32_t first = read_member(p), last = first;
        if (first == END) continue;
        if (p->end - p->at > 1 && p->at[1] != ']' && skip(p, "-")) last = read_member(p);
        if (last < first) return fail(p, ANNEAL_INVALID, "a range is out of order");
        add_range(p, (uint32_t)first, (uint32_t)last);
    }
    return end_class(p);
}

/* ---- Expressions ---- */

static const an_regex *read_choices(parser *p, int depth);

static const an_regex *read_group(parser *p, int depth) {
    if (depth == DEEPEST) return fail(p, ANNEAL_LIMIT, "its groups nest more than 32 deep");
    if (skip(p, "?=") || skip(p, "?!") || skip(p, "?<=") || skip(p, "?<!"))
        return fail(p, ANNEAL_UNSUPPORTED, "it looks ahead or behind");
    if (skip(p, "?<") || skip(p, "?P<"))
        while (p->code == ANNEAL_OK && next_point(p) != '>') continue;
    else if (!skip(p, "?:") && peek(p) == '?')
        return fail(p, ANNEAL_UNSUPPORTED, "it has flags, or a kind of group that is not known");
    const an_regex *inside = read_choices(p, depth + 1);
    return skip(p, ")") ? inside : fail(p, ANNEAL_INVALID, "a group is not closed");
}

static const an_regex *read_atom(parser *p, int depth) {
    if (skip(p, "(")) return read_group(p, depth);
    if (skip(p, "[")) return read_class(p);
    if (skip(p, "^")) return make(p, (an_regex){.kind = AN_REGEX_START});
    if (skip(p, "$")) return make(p, (an_regex){.kind = AN_REGEX_END});
    if (is_one_of(peek(p), "*+?")) return fail(p, ANNEAL_INVALID, "a repetition has nothing to repeat");
    if (skip(p, ".")) {
        p->negated = true;
        add_range(p, '\n', '\n');
        add_range(p, '\r', '\r');
        add_range(p, 0x2028, 0x2029);
        return end_class(p);
    }
    int32_t c = read_member(p);
    if (c != END) add_range(p, (uint32_t)c, (uint32_t)c);
    return end_class(p);
}

static uint32_t read_count(parser *p) {
    uint32_t count = 0;
    while (is_one_of(peek(p), "0123456789")) {
        count = (uint32_t)an_min(count * 10 + (*p->at - '0'), MOST_REPEATS);
        p->at++;
    }
    return count;
}

/* A brace that begins no count is an ordinary character. */
static bool read_braces(parser *p, an_regex *repeat) {
    const char *began = p->at;
    if (skip(p, "{,")) fail(p, ANNEAL_UNSUPPORTED, "validators disagree on {,n}: write {0,n}");
    if (skip(p, "{") && is_one_of(peek(p), "0123456789")) {
        repeat->least = read_count(p);
        repeat->most = repeat->least;
        if (skip(p, ",")) repeat->most = peek(p) == '}' ? UINT32_MAX : read_count(p);
        if (skip(p, "}")) return true;
    }
    if (p->code == ANNEAL_OK) p->at = began;
    return false;
}

static const an_regex *read_repeated(parser *p, int depth) {
    an_regex repeat = {.kind = AN_REGEX_REPEAT, .left = read_atom(p, depth), .most = UINT32_MAX};
    if (skip(p, "+"))
        repeat.least = 1;
    else if (skip(p, "?"))
        repeat.most = 1;
    else if (!skip(p, "*") && !read_braces(p, &repeat))
        return repeat.left;
    (void)skip(p, "?"); /* laziness changes which match is found, not whether one is */
    if (read_braces(p, &(an_regex){0})) return fail(p, ANNEAL_INVALID, "a repetition is repeated");
    return repeat.least <= repeat.most ? make(p, repeat) : fail(p, ANNEAL_INVALID, "a count is out of order");
}

/* Both lean left, so that they can be walked in a loop. */
static const an_regex *read_sequence(parser *p, int depth) {
    const an_regex *all = &EMPTY;
    while (peek(p) != END && peek(p) != '|' && peek(p) != ')')
        all = make(p, (an_regex){.kind = AN_REGEX_BOTH, .left = all, .right = read_repeated(p, depth)});
    return all;
}

static const an_regex *read_choices(parser *p, int depth) {
    const an_regex *all = read_sequence(p, depth);
    while (skip(p, "|"))
        all = make(p, (an_regex){.kind = AN_REGEX_EITHER, .left = all, .right = read_sequence(p, depth)});
    return all;
}

an_code an_regex_parse(an_arena *arena, const char *text, size_t length, const an_regex **out, an_error *error) {
    if (length > AN_LONGEST_PATTERN)
        return an_fail(error, ANNEAL_LIMIT, "it is longer than %d bytes", AN_LONGEST_PATTERN);
    parser p = {.arena = arena, .at = text, .end = text + length, .error = error};
    *out = read_choices(&p, 0);
    if (peek(&p) != END) fail(&p, ANNEAL_INVALID, "a ) closes no group");
    free(p.set);
    return p.code;
}
