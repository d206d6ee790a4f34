/* load.h: the steps of reading tokenizer.json. Each adds what it finds wrong to the list of problems. */
#pragma once

#include <jansson.h>

#include "text/tokenizer/loaded.h"
#include "text/tokenizer/scan.h"

/* A value that is known to be well-formed JSON; `text.bytes` is NULL if the file lacks it. */
typedef struct {
    an_span text;
    size_t count; /* of its items */
} an_bulk_value;

typedef struct {
    an_tokenizer *tokenizer;
    an_problems *problems;
    json_t *root; /* the file, with null for the two below */
    an_bulk_value vocab, merges;
    size_t length; /* of the file */
} an_tokenizer_file;

#define an_tokenizer_problem(file, code, ...) an_problem((file)->problems, code, "tokenizer.json", __VA_ARGS__)
#define an_tokenizer_no_memory(file) an_tokenizer_problem(file, ANNEAL_NO_MEMORY, "out of memory")

/* The model's type and options, and the stages around it. False if the tokens are not byte-level BPE's. */
bool an_tokenizer_read_stages(an_tokenizer_file *file);
/* The vocabulary, the added tokens and the merges. */
void an_tokenizer_read_tokens(an_tokenizer_file *file);
