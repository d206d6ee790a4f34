#include "text/tokenizer/unicode.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

size_t an_utf8_valid_length(const char *text, size_t length) {
    const uint8_t *bytes = (const uint8_t *)text;
    size_t at = 0;
    while (at < length) {
        int32_t point;
        utf8proc_ssize_t size =
            bytes[at] < 0x80 ? 1 : utf8proc_iterate(bytes + at, (utf8proc_ssize_t)(length - at), &point);
        if (size < 0) break;
        at += (size_t)size;
    }
    return at;
}

/* Sorted and inclusive. */
typedef struct {
    int32_t first, last;
} range;

static bool within(int32_t point, const range *ranges, size_t count) {
    for (size_t i = 0; i < count && ranges[i].first <= point; i++)
        if (point <= ranges[i].last) return true;
    return false;
}

/* ---- Classes ---- */

/* What Unicode 16 added, and the numbers that 17 added. */
static const range new_letters[] = {
    {0x1C89, 0x1C8A},   {0xA7CB, 0xA7CD},   {0xA7DA, 0xA7DC},   {0x105C0, 0x105F3}, {0x10D4A, 0x10D65},
    {0x10D6F, 0x10D85}, {0x10EC2, 0x10EC4}, {0x11380, 0x11389}, {0x1138B, 0x1138B}, {0x1138E, 0x1138E},
    {0x11390, 0x113B5}, {0x113B7, 0x113B7}, {0x113D1, 0x113D1}, {0x113D3, 0x113D3}, {0x11BC0, 0x11BE0},
    {0x13460, 0x143FA}, {0x16100, 0x1611D}, {0x16D40, 0x16D6C}, {0x18CFF, 0x18CFF}, {0x1E5D0, 0x1E5ED},
    {0x1E5F0, 0x1E5F0}, {0x2EBF0, 0x2EE5D},
};
static const range new_marks[] = {
    {0x0897, 0x0897},   {0x10D69, 0x10D6D}, {0x10EFC, 0x10EFC}, {0x113B8, 0x113C0}, {0x113C2, 0x113C2},
    {0x113C5, 0x113C5}, {0x113C7, 0x113CA}, {0x113CC, 0x113D0}, {0x113D2, 0x113D2}, {0x113E1, 0x113E2},
    {0x11F5A, 0x11F5A}, {0x1611E, 0x1612F}, {0x1E5EE, 0x1E5EF},
};
static const range new_numbers[] = {
    {0x10D40, 0x10D49}, {0x116D0, 0x116E3}, {0x11BF0, 0x11BF9}, {0x16130, 0x16139},
    {0x16D70, 0x16D79}, {0x1CCF0, 0x1CCF9}, {0x1E5F1, 0x1E5FA},
};
static const range newest_numbers[] = {{0x11DE0, 0x11DE9}, {0x16FF4, 0x16FF6}};

static unsigned ascii_class(int32_t point) {
    if ((point | 0x20) >= 'a' && (point | 0x20) <= 'z') return AN_CHAR_LETTER;
    if (point >= '0' && point <= '9') return AN_CHAR_NUMBER | AN_CHAR_DIGIT;
    if (point == '\r' || point == '\n') return AN_CHAR_NEWLINE;
    return point == ' ' || (point >= '\t' && point <= '\f') ? AN_CHAR_BLANK : AN_CHAR_OTHER;
}

static unsigned unassigned_class(int32_t point) {
    if (within(point, new_letters, AN_COUNT(new_letters))) return AN_CHAR_LETTER;
    if (within(point, new_marks, AN_COUNT(new_marks))) return AN_CHAR_MARK;
    if (within(point, new_numbers, AN_COUNT(new_numbers))) return AN_CHAR_NUMBER | AN_CHAR_DIGIT;
    return within(point, newest_numbers, AN_COUNT(newest_numbers)) ? AN_CHAR_OTHER | AN_CHAR_DIGIT : AN_CHAR_OTHER;
}

unsigned an_char_class(int32_t point) {
    if (point < 0x80) return ascii_class(point);
    switch (utf8proc_category(point)) {
    case UTF8PROC_CATEGORY_LU:
    case UTF8PROC_CATEGORY_LL:
    case UTF8PROC_CATEGORY_LT:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_LO: return AN_CHAR_LETTER;
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_MC:
    case UTF8PROC_CATEGORY_ME: return AN_CHAR_MARK;
    case UTF8PROC_CATEGORY_ND:
    case UTF8PROC_CATEGORY_NL:
    case UTF8PROC_CATEGORY_NO: return AN_CHAR_NUMBER | AN_CHAR_DIGIT;
    case UTF8PROC_CATEGORY_ZS:
    case UTF8PROC_CATEGORY_ZL:
    case UTF8PROC_CATEGORY_ZP: return AN_CHAR_BLANK;
    case UTF8PROC_CATEGORY_CN: return unassigned_class(point);
    default: return point == 0x85 ? AN_CHAR_BLANK : AN_CHAR_OTHER;
    }
}

/* ---- NFC ----
 *
 * Text is normalised a cluster at a time: a character and the marks or Hangul vowels and finals after it. utf8proc
 * decomposes and composes, but the marks are put in order here, because its own sort is quadratic. */

enum { FIRST_MARK = 0x300, LONGEST_DECOMPOSITION = 4, COMBINING_CLASSES = 256 };

/* The marks and blocks added since Unicode 9 that NFC would otherwise move or compose. */
static const range after_unicode_9[] = {
    {0x07FD, 0x07FD},   {0x0897, 0x089F},   {0x08CA, 0x08D3},   {0x09FE, 0x09FE},   {0x0C3C, 0x0C3C},
    {0x0D3B, 0x0D3C},   {0x0EBA, 0x0EBA},   {0x1715, 0x1715},   {0x1ABF, 0x1AFF},   {0x1DF6, 0x1DFA},
    {0xA82C, 0xA82C},   {0x105C0, 0x105FF}, {0x10D00, 0x10D8F}, {0x10E80, 0x10FFF}, {0x11070, 0x11070},
    {0x1133B, 0x1133B}, {0x11380, 0x113FF}, {0x1145E, 0x1145E}, {0x11800, 0x1184F}, {0x11900, 0x11AAF},
    {0x11D00, 0x11F5F}, {0x16100, 0x1613F}, {0x16D40, 0x16D7F}, {0x16FF0, 0x16FF1}, {0x1E030, 0x1E7FF},
};

static bool is_inert(int32_t point) { return within(point, after_unicode_9, AN_COUNT(after_unicode_9)); }

static bool joins_cluster(int32_t point) {
    if (point < FIRST_MARK) return false;
    /* U+11A7, between the vowels and the finals, composes with nothing; utf8proc 2.8 would swallow it. */
    if (point >= 0x1161 && point <= 0x11C2) return point <= 0x1175 || point >= 0x11A8;
    return an_char_class(point) == AN_CHAR_MARK && !is_inert(point);
}

static const char *cluster_end(const char *at, const char *end) {
    for (const char *next = at; at < end && joins_cluster(an_utf8_take(&next));) at = next;
    return at;
}

static bool may_change_alone(int32_t point) {
    return point >= FIRST_MARK && utf8proc_get_property(point)->decomp_seqindex != UINT16_MAX;
}

static size_t combining_class(int32_t point) { return (size_t)utf8proc_get_property(point)->combining_class; }

/* A counting sort: stable and linear. */
static void sort_marks(int32_t *marks, size_t count, int32_t *spare) {
    size_t starts[COMBINING_CLASSES + 1] = {0};
    for (size_t i = 0; i < count; i++) starts[combining_class(marks[i]) + 1]++;
    for (size_t i = 1; i < COMBINING_CLASSES; i++) starts[i] += starts[i - 1];
    for (size_t i = 0; i < count; i++) spare[starts[combining_class(marks[i])]++] = marks[i];
    memcpy(marks, spare, count * sizeof *marks);
}

static void order_marks(int32_t *points, size_t count, int32_t *spare) {
    for (size_t first = 0; first < count; first++) {
        size_t end = first;
        while (end < count && combining_class(points[end])) end++;
        if (end - first > 1) sort_marks(points + first, end - first, spare);
        first = end;
    }
}

/* Leaves the cluster's normal form, as UTF-8, in the memory of nfc->points. */
static bool normalize_cluster(an_nfc *nfc, const char *at, const char *end, size_t *length) {
    const utf8proc_option_t options = UTF8PROC_STABLE | UTF8PROC_COMPOSE;
    size_t count = 0;
    while (at < end) {
        /* Twice the room, for sorting. */
        if (!an_reserve(&nfc->points, &nfc->capacity, 2 * (count + LONGEST_DECOMPOSITION), sizeof *nfc->points))
            return false;
        count += (size_t)utf8proc_decompose_char(an_utf8_take(&at), nfc->points + count, LONGEST_DECOMPOSITION, options,
                                                 NULL);
    }
    order_marks(nfc->points, count, nfc->points + count);
    *length = (size_t)utf8proc_reencode(nfc->points, (utf8proc_ssize_t)count, options);
    return true;
}

static void add_unchanged(an_nfc *nfc, const an_flagged_text *text, size_t from, size_t to) {
    an_buffer_add(&nfc->bytes, text->bytes + from, to - from);
    if (text->quoted) an_buffer_add(&nfc->quoted, text->quoted + from, to - from);
}

static void add_changed(an_nfc *nfc, const an_flagged_text *text, size_t from, size_t to, size_t length) {
    an_buffer_add(&nfc->bytes, nfc->points, length);
    if (!text->quoted) return;
    uint8_t quoted = 0;
    for (size_t i = from; i < to; i++) quoted |= text->quoted[i];
    for (size_t i = 0; i < length; i++) an_buffer_add(&nfc->quoted, &quoted, 1);
}

bool an_nfc_apply(an_nfc *nfc, an_flagged_text *text) {
    nfc->bytes.length = nfc->quoted.length = 0;
    size_t copied = 0;
    for (const char *at = text->bytes, *end = at + text->length; at < end;) {
        const char *start = at;
        int32_t first = an_utf8_take(&at);
        const char *second = at;
        at = cluster_end(at, end);
        if ((at == second && !may_change_alone(first)) || is_inert(first)) {
            at = second;
            continue;
        }
        size_t from = (size_t)(start - text->bytes), to = (size_t)(at - text->bytes), length;
        if (!normalize_cluster(nfc, start, at, &length)) return false;
        if (length == to - from && memcmp(nfc->points, start, length) == 0) continue;
        add_unchanged(nfc, text, copied, from);
        add_changed(nfc, text, from, to, length);
        copied = to;
    }
    if (!copied) return true;
    add_unchanged(nfc, text, copied, text->length);
    if (nfc->bytes.failed || nfc->quoted.failed) return false;
    *text =
        (an_flagged_text){nfc->bytes.data, text->quoted ? (const uint8_t *)nfc->quoted.data : NULL, nfc->bytes.length};
    return true;
}

void an_nfc_free(an_nfc *nfc) {
    an_buffer_free(&nfc->bytes);
    an_buffer_free(&nfc->quoted);
    free(nfc->points);
    *nfc = (an_nfc){0};
}
