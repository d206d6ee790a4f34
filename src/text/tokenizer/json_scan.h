/* json_scan.h: a strict JSON scanner that allocates nothing. A vocabulary and its merges are half a million strings,
 * and building a tree of them would take longer than loading the rest of the model. */
#pragma once

#include "base/error.h"

typedef struct {
    char *bytes;
    size_t length;
} an_json_bytes;

/* Reads text that ends with a zero byte. After the first mistake, `at` stays on it and every call fails. */
typedef struct {
    char *at;
    const char *expected; /* what should have stood at `at`; NULL while all is well */
} an_json_scanner;

/* The next byte that is not white space. */
char an_json_scan_peek(an_json_scanner *scanner);
/* Steps to the next item of the array ('[') or object ('{') of which `*count` items are read, and counts it. False at
 * the end, and on a mistake. */
bool an_json_scan_item(an_json_scanner *scanner, char opening, size_t *count);
/* A string as written, less its quotes. Whether it is UTF-8 is left to the caller. */
bool an_json_scan_string(an_json_scanner *scanner, an_json_bytes *raw);
/* The same for a member's name, with its colon. */
bool an_json_scan_key(an_json_scanner *scanner, an_json_bytes *raw);
/* Steps over any value that lies `depth` levels deep, and gives the number of items in it. */
size_t an_json_scan_skip(an_json_scanner *scanner, int depth);

/* Resolves a scanned string's escapes into `to`, which may be raw.bytes: the result is never longer. */
an_json_bytes an_json_scan_unescape(an_json_bytes raw, char *to);
