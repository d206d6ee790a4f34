/* pcre.h: a tokenizer's pattern, matched by PCRE2 within a budget of work. A compiled pattern is immutable, so threads
 * may share it; each has a matcher of its own. */
#pragma once

#include "base/error.h"

typedef struct an_pcre an_pcre;

/* `source` is UTF-8: a regular expression as tokenizer.json holds them, or with `literal` just the text to find. What
 * cannot be matched as the tokenizers library would is ANNEAL_UNSUPPORTED. */
an_code an_pcre_new(const char *source, size_t length, bool literal, an_pcre **out, an_error *error);
void an_pcre_free(an_pcre *pattern);

/* Working memory and a budget, good for many searches with any patterns. */
typedef struct {
    struct pcre2_real_match_data_8 *data; /* these two are made by the first search */
    struct pcre2_real_match_context_8 *context;
    uint64_t budget, spent; /* in steps: an item of the pattern that was tried, or a byte that was passed */
    size_t position;        /* in the text, at the last step */
} an_pcre_matcher;

/* A matcher whose budget suits this much text. It must not move after its first search. */
an_pcre_matcher an_pcre_matcher_for(size_t text_length);
void an_pcre_matcher_free(an_pcre_matcher *matcher);

typedef struct {
    bool found;
    size_t start, end;
} an_pcre_match;

/* The first match in valid UTF-8 that starts at `from` or later. ANNEAL_LIMIT if the budget runs out. */
an_code an_pcre_find(const an_pcre *pattern, an_pcre_matcher *matcher, const char *text, size_t length, size_t from,
                     an_pcre_match *out, an_error *error);
