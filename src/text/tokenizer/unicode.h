/* unicode.h: character classes, as the tokenizers library computes them.
 *
 * That library (0.23) mixes three versions of Unicode: 16 in its patterns, 17 in Digits and 9 in NFC. Ours come from
 * utf8proc and PCRE2, with a table of what Unicode 15 and 16 added. If those libraries know Unicode 14, 15 or 16, the
 * classes are the same for every character. If one knows Unicode 17, it also classes the letters, marks and numbers
 * new in that version, which the library's patterns take for unassigned; text holding them may be split differently. */
#pragma once

#include "base/memory.h"

enum {
    AN_CHAR_LETTER = 1,
    AN_CHAR_MARK = 2,
    AN_CHAR_NUMBER = 4,
    AN_CHAR_BLANK = 8, /* white space other than CR and LF */
    AN_CHAR_NEWLINE = 16,
    AN_CHAR_OTHER = 32,
    AN_CHAR_DIGIT = 64, /* beside one of the above: the Digits stage isolates it */
};

/* The length of the longest start of `text` that is UTF-8. */
size_t an_utf8_valid_length(const char *text, size_t length);

/* Reads one character of valid UTF-8 and steps over it. */
static inline int32_t an_utf8_take(const char **text) {
    const uint8_t *bytes = (const uint8_t *)*text;
    int32_t point = bytes[0];
    int size = 1;
    if (point >= 0x80) {
        size = 2 + (point >= 0xE0) + (point >= 0xF0);
        point &= 0x7F >> size;
        for (int i = 1; i < size; i++) point = point << 6 | (bytes[i] & 0x3F);
    }
    *text += size;
    return point;
}

unsigned an_unicode_class_beyond_ascii(int32_t point);

/* One of the AN_CHAR_ classes, perhaps with AN_CHAR_DIGIT. */
static inline unsigned an_unicode_class(int32_t point) {
    if (point >= 0x80) return an_unicode_class_beyond_ascii(point);
    if ((point | 0x20) >= 'a' && (point | 0x20) <= 'z') return AN_CHAR_LETTER;
    if (point >= '0' && point <= '9') return AN_CHAR_NUMBER | AN_CHAR_DIGIT;
    if (point == '\r' || point == '\n') return AN_CHAR_NEWLINE;
    return point == ' ' || (point >= '\t' && point <= '\f') ? AN_CHAR_BLANK : AN_CHAR_OTHER;
}

typedef struct {
    int32_t first, last;
    char category[3]; /* the general one, such as "Lu" */
} an_unicode_range;

/* The characters that were assigned after Unicode 14 and up to 16, in order. */
const an_unicode_range *an_unicode_recent(size_t *count);
