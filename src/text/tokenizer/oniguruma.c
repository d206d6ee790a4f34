#include "text/tokenizer/oniguruma.h"

#include "text/tokenizer/unicode.h"

/* A count is bounded because the budget of pcre.c does not see the bytes that a failed x{n} has passed. */
enum { LONGEST_SOURCE = 8192, DEEPEST = 16, LARGEST_COUNT = 1024, END = -1 };

static const char CATEGORIES[] = "L Lu Ll Lt Lm Lo M Mn Mc Me N Nd Nl No P Pc Pd Ps Pe Pi Pf Po S Sm Sc Sk So "
                                 "Z Zs Zl Zp Cc Cf Co";
static const char SPACES[] = "\\x{9}-\\x{D}\\x{85}\\p{Z}";
/* The circled and squared letters are symbols, but Unicode counts them as alphabetic. */
static const char ENCLOSED_LETTERS[] =
    "\\x{24B6}-\\x{24E9}\\x{1F130}-\\x{1F149}\\x{1F150}-\\x{1F169}\\x{1F170}-\\x{1F189}";
/* Outside a class, Oniguruma also takes Latin-1's superscripts and fractions for word characters. */
static const char LATIN1_NUMBERS[] = "\\x{B2}\\x{B3}\\x{B9}\\x{BC}-\\x{BE}";

typedef struct {
    const char *start, *at, *end;
    an_buffer *out;
    an_error *error;
    int depth;
    bool caseless;
} translator;

/* The characters that an escape such as \s or \p{L} stands for. */
typedef struct {
    char letter; /* s, w, or p for a general category */
    char category[3];
    bool negated;
} named_set;

static int32_t peek(const translator *t) {
    const char *at = t->at;
    return at < t->end ? an_utf8_take(&at) : END;
}

static int32_t next(translator *t) { return t->at < t->end ? an_utf8_take(&t->at) : END; }

static bool is_at(const translator *t, const char *text) {
    size_t length = strlen(text);
    return (size_t)(t->end - t->at) >= length && memcmp(t->at, text, length) == 0;
}

static bool take(translator *t, const char *text) {
    if (!is_at(t, text)) return false;
    t->at += strlen(text);
    return true;
}

static bool is_one_of(int32_t point, const char *set) { return point > 0 && point < 0x80 && strchr(set, point); }
static bool is_ascii_letter(int32_t point) {
    return point < 0x80 && point > 0 && an_unicode_class(point) == AN_CHAR_LETTER;
}
static bool is_digit(int32_t point) { return point >= '0' && point <= '9'; }

/* Quotes the source from `from` to where the translator stands. */
static an_code refuse(const translator *t, const char *from, const char *what) {
    return an_fail(t->error, ANNEAL_UNSUPPORTED, "%s at byte %td, \"%.*s\", is not supported", what, from - t->start,
                   (int)an_min((size_t)(t->at - from), 40), from);
}

static void write_text(translator *t, const char *text) { an_buffer_add_text(t->out, text); }
static void write_point(translator *t, int32_t point) { an_buffer_printf(t->out, "\\x{%X}", (unsigned)point); }

static void write_range(translator *t, int32_t first, int32_t last) {
    write_point(t, first);
    if (first == last) return;
    write_text(t, "-");
    write_point(t, last);
}

/* ---- Named sets ---- */

/* The category, with those of its characters that PCRE2 may be too old to know. */
static void write_category(translator *t, const char *category) {
    an_buffer_printf(t->out, "\\p{%s}", category);
    size_t count;
    const an_unicode_range *recent = an_unicode_recent(&count);
    for (size_t i = 0; i < count; i++)
        if (strncmp(recent[i].category, category, strlen(category)) == 0)
            write_range(t, recent[i].first, recent[i].last);
}

/* Writes the set's members as they stand inside a class, whether or not it is negated. */
static void write_members(translator *t, const named_set *set) {
    static const char *const word_categories[] = {"L", "M", "Nd", "Nl", "Pc"};
    if (set->letter == 's') {
        write_text(t, SPACES);
    } else if (set->letter == 'w') {
        for (size_t i = 0; i < AN_COUNT(word_categories); i++) write_category(t, word_categories[i]);
        write_text(t, ENCLOSED_LETTERS);
    } else {
        write_category(t, set->category);
    }
}

static void write_set(translator *t, const named_set *set) {
    write_text(t, set->negated ? "[^" : "[");
    write_members(t, set);
    if (set->letter == 'w') write_text(t, LATIN1_NUMBERS);
    write_text(t, "]");
}

static void write_word_boundary(translator *t, bool negated) {
    const char *const between[] = {"(?(?<=", negated ? ")(?=" : ")(?!", negated ? ")|(?!" : ")|(?="};
    for (size_t i = 0; i < AN_COUNT(between); i++) {
        write_text(t, between[i]);
        write_set(t, &(named_set){.letter = 'w'});
    }
    write_text(t, "))");
}

static bool is_at_set(const translator *t) {
    return t->end - t->at >= 2 && t->at[0] == '\\' && is_one_of(t->at[1], "sSwWdDpP");
}

static an_code read_category(translator *t, const char *from, named_set *set) {
    const char *close = take(t, "{") ? memchr(t->at, '}', (size_t)(t->end - t->at)) : NULL;
    if (!close) return refuse(t, from, "a property without braces");
    if (take(t, "^")) set->negated = !set->negated;
    const char *name = t->at;
    size_t length = (size_t)(close - name);
    t->at = close + 1;
    if (length < sizeof set->category) memcpy(set->category, name, length);
    if (!is_ascii_letter(set->category[0]) || strlen(set->category) != length || strchr(set->category, ' ') ||
        !an_is_among(set->category, CATEGORIES))
        return refuse(t, from, "a property other than a general category");
    return ANNEAL_OK;
}

static an_code read_set(translator *t, named_set *set) {
    const char *from = t->at;
    char letter = t->at[1];
    t->at += 2;
    *set = (named_set){.letter = (char)(letter | 0x20), .negated = letter < 'a'};
    if (set->letter == 'p') AN_TRY(read_category(t, from, set));
    if (set->letter == 'd') *set = (named_set){.letter = 'p', .category = "Nd", .negated = set->negated};
    return t->caseless ? refuse(t, from, "a named set inside (?i:...)") : ANNEAL_OK;
}

/* ---- Single characters ---- */

/* -1 if there are too few digits. */
static int32_t read_hex(translator *t, int fewest, int most) {
    int32_t value = 0;
    int count = 0;
    for (; count < most && is_one_of(peek(t), "0123456789abcdefABCDEF"); count++) {
        int32_t digit = next(t);
        value = value * 16 + (is_digit(digit) ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    return count >= fewest ? value : -1;
}

/* What follows a backslash, or -1 if that is not one character. */
static int32_t read_escaped(translator *t) {
    static const char letters[] = "tnvfrae", controls[] = "\t\n\v\f\r\a\x1B";
    if (take(t, "x{")) {
        int32_t point = read_hex(t, 1, 6);
        return take(t, "}") ? point : -1;
    }
    if (take(t, "u")) return read_hex(t, 4, 4);
    if (take(t, "x")) {
        int32_t byte = read_hex(t, 1, 2);
        return byte < 0x80 ? byte : -1; /* a larger one is a byte of UTF-8 to Oniguruma */
    }
    int32_t point = next(t);
    if (is_one_of(point, letters)) return controls[strchr(letters, point) - letters];
    return is_ascii_letter(point) || is_digit(point) ? -1 : point;
}

/* Oniguruma folds some characters to several, and PCRE2 does not. So only ASCII may ignore its case. */
static an_code read_character(translator *t, int32_t *point) {
    const char *from = t->at;
    *point = take(t, "\\") ? read_escaped(t) : next(t);
    if (*point < 0) return refuse(t, from, "the escape");
    if (t->caseless && *point >= 0x80) return refuse(t, from, "a character beyond ASCII inside (?i:...)");
    return ANNEAL_OK;
}

/* These pairs also match a ligature or a sharp s, in Oniguruma alone. */
static an_code translate_character(translator *t) {
    const char *from = t->at;
    int32_t point;
    AN_TRY(read_character(t, &point));
    write_point(t, point);
    if (!t->caseless || !is_ascii_letter(point) || !is_ascii_letter(peek(t))) return ANNEAL_OK;
    const char pair[] = {(char)(point | 0x20), (char)(peek(t) | 0x20), '\0'};
    if (!an_is_among(pair, "ss st ff fi fl")) return ANNEAL_OK;
    next(t);
    return refuse(t, from, "a pair of letters that has a ligature, inside (?i:...),");
}

/* ---- Classes ---- */

static an_code translate_class_set(translator *t) {
    const char *from = t->at;
    named_set set;
    AN_TRY(read_set(t, &set));
    if (set.negated) return refuse(t, from, "a negated set inside a class");
    write_members(t, &set);
    return ANNEAL_OK;
}

static an_code translate_range(translator *t) {
    const char *from = t->at;
    int32_t first, last;
    AN_TRY(read_character(t, &first));
    last = first;
    if (!is_at(t, "-]") && take(t, "-")) {
        if (is_at(t, "[") || is_at(t, "&&")) return refuse(t, from, "a range with no end");
        AN_TRY(read_character(t, &last));
    }
    write_range(t, first, last);
    return ANNEAL_OK;
}

/* From after a class's opening to after its end. A nested class just adds its members. */
static an_code translate_members(translator *t, const char *opening) {
    if (t->depth == DEEPEST) return refuse(t, opening, "nesting so deep");
    if (take(t, "]")) return refuse(t, opening, "an empty class");
    t->depth++;
    while (!take(t, "]")) {
        const char *from = t->at;
        if (peek(t) == END) return refuse(t, opening, "a class with no end");
        if (take(t, "&&")) return refuse(t, from, "an intersection of classes");
        if (take(t, "[^") || take(t, "[:")) return refuse(t, from, "a negated or POSIX class inside a class");
        if (take(t, "["))
            AN_TRY(translate_members(t, from));
        else if (is_at_set(t))
            AN_TRY(translate_class_set(t));
        else
            AN_TRY(translate_range(t));
    }
    t->depth--;
    return ANNEAL_OK;
}

static an_code translate_class(translator *t, const char *from) {
    bool negated = take(t, "^");
    if (negated && t->caseless) return refuse(t, from, "a negated class inside (?i:...)");
    write_text(t, negated ? "[^" : "[");
    AN_TRY(translate_members(t, from));
    write_text(t, "]");
    return ANNEAL_OK;
}

/* ---- Quantifiers ---- */

/* -1 if there is no digit. */
static int read_count(translator *t) {
    int count = -1;
    while (is_digit(peek(t))) {
        int digit = next(t) - '0';
        count = count < 0 ? digit : (int)an_min((size_t)count * 10 + (size_t)digit, LARGEST_COUNT + 1);
    }
    return count;
}

/* From after the brace. */
static an_code translate_counts(translator *t, const char *from) {
    int least = read_count(t);
    bool is_range = take(t, ",");
    int most = is_range ? read_count(t) : least;
    if (!take(t, "}") || (least < 0 && most < 0)) return refuse(t, from, "a brace that is no quantifier");
    if (least > LARGEST_COUNT || most > LARGEST_COUNT) return refuse(t, from, "a count above 1024");
    an_buffer_printf(t->out, "{%d,", least < 0 ? 0 : least);
    if (most >= 0) an_buffer_printf(t->out, "%d", most);
    write_text(t, "}");
    if (is_range && take(t, "?")) write_text(t, "?");
    return ANNEAL_OK;
}

static an_code translate_quantifier(translator *t) {
    const char *from = t->at;
    if (take(t, "{")) return translate_counts(t, from);
    next(t);
    if (is_one_of(peek(t), "?+")) next(t); /* lazy or possessive */
    an_buffer_add(t->out, from, (size_t)(t->at - from));
    return ANNEAL_OK;
}

static bool is_at_quantifier(const translator *t) { return is_one_of(peek(t), "*+?{"); }

/* Puts a group round what was written from `start` on. */
static void enclose(translator *t, size_t start) {
    static const char opening[] = "(?:";
    size_t length = t->out->length - start;
    write_text(t, opening);
    if (t->out->failed) return;
    memmove(t->out->data + start + strlen(opening), t->out->data + start, length);
    memcpy(t->out->data + start, opening, sizeof opening - 1);
    write_text(t, ")");
}

/* ---- Groups and sequences ---- */

static an_code translate_alternatives(translator *t);

/* From after the parenthesis. */
static an_code translate_group(translator *t, const char *from) {
    static const char *const kinds[] = {"?:", "?=", "?!", "?<=", "?<!", "?>", "?i:"};
    if (t->depth == DEEPEST) return refuse(t, from, "nesting so deep");
    const char *kind = is_at(t, "?") ? NULL : "?:";
    for (size_t i = 0; i < AN_COUNT(kinds) && !kind; i++)
        if (take(t, kinds[i])) kind = kinds[i];
    if (!kind) {
        next(t);
        next(t);
        return refuse(t, from, "the kind of group");
    }
    bool was_caseless = t->caseless;
    if (strcmp(kind, "?i:") == 0) t->caseless = true;
    an_buffer_printf(t->out, "(%s", kind);
    t->depth++;
    AN_TRY(translate_alternatives(t));
    t->depth--;
    t->caseless = was_caseless;
    write_text(t, ")");
    return take(t, ")") ? ANNEAL_OK : refuse(t, from, "a group with no end");
}

static an_code translate_atom(translator *t) {
    static const char *const alike[] = {".", "^", "$", "\\A", "\\z", "\\Z"};
    const char *from = t->at;
    if (take(t, "(")) return translate_group(t, from);
    if (take(t, "[")) return translate_class(t, from);
    for (size_t i = 0; i < AN_COUNT(alike); i++) {
        if (!take(t, alike[i])) continue;
        write_text(t, alike[i]);
        return ANNEAL_OK;
    }
    if (take(t, "\\b") || take(t, "\\B")) {
        write_word_boundary(t, from[1] == 'B');
        return ANNEAL_OK;
    }
    if (is_at_quantifier(t)) {
        next(t);
        return refuse(t, from, "a quantifier of nothing");
    }
    if (!is_at_set(t)) return translate_character(t);
    named_set set;
    AN_TRY(read_set(t, &set));
    write_set(t, &set);
    return ANNEAL_OK;
}

/* Up to a closing parenthesis or the end. */
static an_code translate_alternatives(translator *t) {
    while (peek(t) != END && peek(t) != ')') {
        if (take(t, "|")) {
            write_text(t, "|");
            continue;
        }
        size_t atom = t->out->length;
        AN_TRY(translate_atom(t));
        for (bool is_first = true; is_at_quantifier(t); is_first = false) {
            if (!is_first) enclose(t, atom);
            AN_TRY(translate_quantifier(t));
        }
    }
    return ANNEAL_OK;
}

an_code an_oniguruma_to_pcre(const char *source, size_t length, bool literal, an_buffer *out, an_error *error) {
    if (length > LONGEST_SOURCE)
        return an_fail(error, ANNEAL_LIMIT, "it has %zu bytes, expected at most %d", length, LONGEST_SOURCE);
    translator t = {.start = source, .at = source, .end = source + length, .out = out, .error = error};
    write_text(&t, "");
    if (literal) {
        while (peek(&t) != END) write_point(&t, next(&t));
    } else {
        AN_TRY(translate_alternatives(&t));
        if (take(&t, ")")) return refuse(&t, t.at - 1, "a parenthesis that closes nothing");
    }
    return out->failed ? an_no_memory(error) : ANNEAL_OK;
}
