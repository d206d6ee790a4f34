/* tokenizer_internal.h: what a loaded tokenizer holds, and the file that it is being read from. */
#pragma once

#include <jansson.h>

#include "base/problems.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/json_scan.h"
#include "text/tokenizer/split.h"

enum { AN_MOST_SPLITS = 16 };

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

typedef struct an_tokenizer {
    an_bpe bpe;
    an_added_set added;               /* all of them, as the file spells them */
    an_added_set verbatim, in_normal; /* those looked for before the normalizer, and after it */
    an_arena arena;                   /* holds the sets */
    bool nfc, ignore_merges;
    an_split splits[AN_MOST_SPLITS]; /* each cuts the pieces of the one before */
    size_t split_count;
    an_tokens before, after; /* what the post-processor adds */
    size_t longest;
} an_tokenizer;

/* A value that is known to be well-formed JSON; `text.bytes` is NULL if the file lacks it. */
typedef struct {
    an_json_bytes text;
    size_t count; /* of its items */
} an_bulk_value;

typedef struct {
    an_tokenizer *tokenizer;
    an_problems *problems;
    json_t *root; /* the file, with null for the two below */
    an_bulk_value vocab, merges;
    size_t length; /* of the file */
} an_tokenizer_file;

#define an_tokenizer_problem(file, code, ...) an_problems_add((file)->problems, code, "tokenizer.json", __VA_ARGS__)
#define an_tokenizer_no_memory(file) an_tokenizer_problem(file, ANNEAL_NO_MEMORY, "out of memory")
