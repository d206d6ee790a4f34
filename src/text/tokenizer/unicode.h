/* unicode.h: character classes and NFC, as the tokenizers library computes them.
 *
 * That library (0.23) mixes three versions of Unicode: 16 in its patterns, 17 in Digits and 9 in NFC. Ours come from
 * utf8proc, corrected by two short tables. With Unicode 15 (utf8proc 2.8) or 16 the results are the same for every
 * character. A utf8proc that knows Unicode 17 also classes the letters, marks and numbers new in that version, which
 * the library's patterns take for punctuation; text holding them may be split differently. */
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

unsigned an_char_class(int32_t point);

/* Valid UTF-8 with a flag for each byte, or with `quoted` NULL if nothing is quoted. */
typedef struct {
    const char *bytes;
    const uint8_t *quoted;
    size_t length;
} an_flagged_text;

/* Working memory for NFC, good for many calls. Start from {0}. */
typedef struct {
    an_buffer bytes, quoted;
    int32_t *points;
    size_t capacity;
} an_nfc;

/* NFC never leaves less than this fraction of the bytes. The worst case, U+1FBE U+0308 U+0301, turns 7 into 2. */
enum { AN_NFC_SHRINKS_BY = 4 };

/* Replaces `text` with its normal form, valid until the next call. What is made from a quoted byte is quoted. False if
 * memory ran out. */
bool an_nfc_apply(an_nfc *nfc, an_flagged_text *text);
void an_nfc_free(an_nfc *nfc);
