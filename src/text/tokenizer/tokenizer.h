/* tokenizer.h: byte-level BPE, as a tokenizer.json describes it. A loaded tokenizer is immutable: threads may share it.
 *
 * The ids are those of Hugging Face's tokenizers library; unicode.h says how Unicode versions bear on that.
 * Limits: a file of 128 MiB, 2^20 tokens, 2^21 merges, 256 bytes in an added token, 256 MiB of text in one call. */
#pragma once

#include "base/problems.h"
#include "text/tokenizer/tokens.h"

typedef struct an_tokenizer an_tokenizer;

/* Reads and checks the file, adding whatever is wrong to `problems` under the name "tokenizer.json". Gives NULL exactly
 * when it added an error. */
an_tokenizer *an_tokenizer_load(const char *path, an_problems *problems);
void an_tokenizer_free(an_tokenizer *tokenizer);

/* Ids run from 0 to this, exclusive, with no gaps. */
int32_t an_tokenizer_size(const an_tokenizer *tokenizer);
/* The id of the added token with exactly this text, or -1. */
int32_t an_tokenizer_added(const an_tokenizer *tokenizer, const char *text);
/* The id of the token, added or ordinary, that decodes to exactly this text, or -1. */
int32_t an_tokenizer_find(const an_tokenizer *tokenizer, const char *text);
bool an_tokenizer_is_special(const an_tokenizer *tokenizer, int32_t id);
/* A token's bytes, with no zero after them. They may begin or end inside a character. An id outside the
 * vocabulary has none. */
const char *an_tokenizer_bytes(const an_tokenizer *tokenizer, int32_t id, size_t *length);
/* The most bytes of input that one token can stand for, so that a hopeless prompt is refused without encoding it.
 * It does not allow for bytes that encoding leaves out, because the vocabulary lacks them or a Split removes them. */
size_t an_tokenizer_longest(const an_tokenizer *tokenizer);

/* Appends the ids of UTF-8 text; other text is ANNEAL_INVALID. `quoted`, if not NULL, has a flag for each byte: an
 * added token is recognised only where none of its bytes is quoted. A pattern that backtracks too much on the text
 * gives ANNEAL_LIMIT. */
an_code an_tokenizer_encode(const an_tokenizer *tokenizer, const char *text, size_t length, const uint8_t *quoted,
                            an_tokens *out, an_error *error);
/* The same with nothing quoted, plus what the file's post-processor adds, such as Llama's first token. */
an_code an_tokenizer_encode_raw(const an_tokenizer *tokenizer, const char *text, size_t length, an_tokens *out,
                                an_error *error);
