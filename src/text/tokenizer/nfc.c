/* nfc.c: text is normalised a cluster at a time: a character and the marks or Hangul vowels and finals after it.
 * utf8proc decomposes and composes, but the marks are put in order here, because its own sort is quadratic. */
#include "text/tokenizer/nfc.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "text/tokenizer/unicode.h"

enum { FIRST_MARK = 0x300, LONGEST_DECOMPOSITION = 4, COMBINING_CLASSES = 256 };

/* The marks and blocks added since Unicode 9 that NFC would otherwise move or compose. */
static const struct {
    int32_t first, last;
} after_unicode_9[] = {
    {0x07FD, 0x07FD},   {0x0897, 0x089F},   {0x08CA, 0x08D3},   {0x09FE, 0x09FE},   {0x0C3C, 0x0C3C},
    {0x0D3B, 0x0D3C},   {0x0EBA, 0x0EBA},   {0x1715, 0x1715},   {0x1ABF, 0x1AFF},   {0x1DF6, 0x1DFA},
    {0xA82C, 0xA82C},   {0x105C0, 0x105FF}, {0x10D00, 0x10D8F}, {0x10E80, 0x10FFF}, {0x11070, 0x11070},
    {0x1133B, 0x1133B}, {0x11380, 0x113FF}, {0x1145E, 0x1145E}, {0x11800, 0x1184F}, {0x11900, 0x11AAF},
    {0x11D00, 0x11F5F}, {0x16100, 0x1613F}, {0x16D40, 0x16D7F}, {0x16FF0, 0x16FF1}, {0x1E030, 0x1E7FF},
};

static bool is_inert(int32_t point) {
    for (size_t i = 0; i < AN_COUNT(after_unicode_9); i++)
        if (point <= after_unicode_9[i].last) return point >= after_unicode_9[i].first;
    return false;
}

static bool joins_cluster(int32_t point) {
    if (point < FIRST_MARK) return false;
    /* U+11A7, between the vowels and the finals, composes with nothing; utf8proc 2.8 would swallow it. */
    if (point >= 0x1161 && point <= 0x11C2) return point <= 0x1175 || point >= 0x11A8;
    return an_unicode_class(point) == AN_CHAR_MARK && !is_inert(point);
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

static void add_unchanged(an_nfc *nfc, const an_quoted_text *text, size_t from, size_t to) {
    an_buffer_add(&nfc->bytes, text->bytes + from, to - from);
    if (text->quoted) an_buffer_add(&nfc->quoted, text->quoted + from, to - from);
}

static void add_changed(an_nfc *nfc, const an_quoted_text *text, size_t from, size_t to, size_t length) {
    an_buffer_add(&nfc->bytes, nfc->points, length);
    if (!text->quoted) return;
    uint8_t quoted = 0;
    for (size_t i = from; i < to; i++) quoted |= text->quoted[i];
    for (size_t i = 0; i < length; i++) an_buffer_add(&nfc->quoted, &quoted, 1);
}

bool an_nfc_apply(an_nfc *nfc, an_quoted_text *text) {
    nfc->bytes.length = 0;
    nfc->quoted.length = 0;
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
        (an_quoted_text){nfc->bytes.data, text->quoted ? (const uint8_t *)nfc->quoted.data : NULL, nfc->bytes.length};
    return true;
}

void an_nfc_free(an_nfc *nfc) {
    an_buffer_free(&nfc->bytes);
    an_buffer_free(&nfc->quoted);
    free(nfc->points);
    *nfc = (an_nfc){0};
}
