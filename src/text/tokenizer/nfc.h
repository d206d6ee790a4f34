/* nfc.h: Unicode's normal form C, by the rules of Unicode 9, which the tokenizers library follows. */
#pragma once

#include "base/memory.h"

/* Valid UTF-8 with a flag for each byte, or with `quoted` NULL if nothing is quoted. */
typedef struct {
    const char *bytes;
    const uint8_t *quoted;
    size_t length;
} an_quoted_text;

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
bool an_nfc_apply(an_nfc *nfc, an_quoted_text *text);
void an_nfc_free(an_nfc *nfc);
