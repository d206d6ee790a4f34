/* loaded.h: what a loaded tokenizer holds. load.c fills it, with stages.c and vocabulary.c; encode.c uses it. */
#pragma once

#include "text/tokenizer/split.h"
#include "text/tokenizer/tables.h"

typedef struct {
    const char *text; /* ends with a zero, and holds no other */
    int32_t id;
} an_added_token;

/* Added tokens that are looked for together, sorted by text. */
typedef struct {
    an_added_token *tokens;
    size_t count;
    bool starts[256]; /* the bytes that one of them begins with */
} an_added_set;

struct an_tokenizer {
    an_bpe bpe;
    an_added_set added;               /* all of them, as the file spells them */
    an_added_set verbatim, in_normal; /* those looked for before the normalizer, and after it */
    an_arena arena;                   /* holds the sets */
    bool nfc, digits, ignore_merges;
    const an_pattern *pattern;
    an_tokens before, after; /* what the post-processor adds */
    size_t longest;
};
