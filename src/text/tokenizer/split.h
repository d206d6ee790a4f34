/* split.h: the regular expressions that cut text into pieces before merging, as linear scanners. Text is valid UTF-8.
 */
#pragma once

typedef struct an_pattern an_pattern;

/* The scanner for exactly this expression, or NULL. */
const an_pattern *an_pattern_find(const char *regex);
/* The expression that the ByteLevel stage has built in. */
const an_pattern *an_pattern_gpt2(void);

/* Where the piece that begins at `at` ends. Both need at < end. */
const char *an_pattern_piece_end(const an_pattern *pattern, const char *at, const char *end);
const char *an_digits_piece_end(const char *at, const char *end);
