/* weights.h: stored tensors as constants of a function.
 *
 * An architecture asks for each weight by name and shape, and one that is absent or unlike that becomes a problem. So
 * building the function is also how a folder is validated, and the two cannot disagree. */
#pragma once

#include "ir/builder.h"
#include "model/config.h"
#include "model/store.h"

typedef struct {
    an_builder *builder;
    const an_config *config;
    const an_store *store;
    an_problems *problems;
    bool *used; /* for each of the store's tensors; start from false */
    uint64_t parameters;
    bool quantized;
} an_weights;

/* These give NULL after a problem. A module's tensors are MODULE.weight, MODULE.bias and so on. */
an_value *an_weights_vector(an_weights *weights, const char *module, const char *part, int64_t size);
an_value *an_weights_matrix(an_weights *weights, const char *module, int64_t rows, int64_t columns);
/* The embedding and the output head: one value when they are tied. */
void an_weights_tables(an_weights *weights, an_value **embedding, an_value **head);

/* Reports the tensors that nothing asked for. */
void an_weights_check_unused(const an_weights *weights);
