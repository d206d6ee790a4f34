/* scanners.h: the commonest patterns that cut text into pieces before merging, written by hand. They are several times
 * as fast as a regular expression, and their time is linear. Text is valid UTF-8.
 *
 * Each of these patterns matches wherever it is tried, so nothing lies between its matches. */
#pragma once

typedef struct an_piece_scanner an_piece_scanner;

/* The scanner for exactly this expression, or NULL. */
const an_piece_scanner *an_piece_scanner_find(const char *regex);
/* For the expression that the ByteLevel stage has built in. */
const an_piece_scanner *an_piece_scanner_gpt2(void);
/* For the Digits stage: a piece is one digit, or all the text up to the next one. */
const an_piece_scanner *an_piece_scanner_digits(void);

/* Where the piece that begins at `at` ends. It needs at < end. */
const char *an_piece_scanner_next(const an_piece_scanner *scanner, const char *at, const char *end);
