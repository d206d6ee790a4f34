/* weights.h: a source's tensors as constants of a function.
 *
 * An architecture asks for each weight by name and shape, and one that is absent or has another shape becomes a
 * problem. So building the function is also how a folder is validated, and the two cannot disagree. */
#pragma once

#include "model/source/source.h"

#define AN_EMBEDDING_MODULE "model.embed_tokens"
#define AN_HEAD_MODULE "lm_head"

typedef struct {
    const an_model_source *source;
    an_source_reader reader;
    uint64_t parameters; /* in all that was asked for */
} an_weights;

/* AN_SHAPE(rows, columns). A weight keeps the float type in which it is stored. */
#define AN_SHAPE(...) AN_TENSOR(AN_FP32, __VA_ARGS__)

bool an_weights_has(const an_weights *weights, const char *name);
/* NULL after a problem. */
an_value *an_weights_get(an_weights *weights, const char *name, an_type shape);
/* A fused weight, cut along its first axis into `count` parts with these `rows`. All are NULL after a problem. */
void an_weights_split(an_weights *weights, const char *name, an_type shape, const int64_t *rows, size_t count,
                      an_value **parts);
/* Accepts a tensor that is not needed, whether or not it is there. */
void an_weights_skip(an_weights *weights, const char *name);

/* Reports the tensors that nothing asked for. */
void an_weights_check_unused(const an_weights *weights);
