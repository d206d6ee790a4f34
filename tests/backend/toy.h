/* toy.h: a one-layer language model with seeded BF16 weights, built straight in the IR, and its value by plain loops.
 */
#pragma once

#include "backend/gate.h"

/* No size is a multiple of a panel or a vector, and three query heads share a key-value head. */
enum { VOCABULARY = 12001, HIDDEN = 136, INNER = 200, HEADS = 6, KV_HEADS = 2, HEAD = 40, CONTEXT = 384, PAGES = 3 };

typedef struct {
    an_compile_options options; /* but for the limits on tokens, rows and context */
    bool odd_weights;           /* zeros, subnormals, far outliers, and head rows that tie or nearly do */
    bool unfused;               /* every intermediate gets a second reader, which adds nothing but prevents fusion */
} toy_options;

typedef struct {
    const an_backend *backend;
    an_exec *exec;
    struct toy_weights *weights;
    an_page *pages[2][PAGES]; /* two sequences */
} toy;

an_code toy_open(toy *model, toy_options options, an_error *error);
void toy_close(toy *model);

/* The token at each position of the one text that the tests read. */
int32_t toy_token(size_t position);
/* The logits after that position, in double precision. */
void toy_reference(const toy *model, size_t position, double logits[VOCABULARY]);
