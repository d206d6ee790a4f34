/* sampler.h: chooses a token from logits, in transformers' order: constraint, bias, penalties, temperature, top-k,
 * top-p, min-p.
 *
 * The choice depends only on the logits, the tokens so far, the seed and the position. So it is the same whether a
 * position is reached by a draft or alone, and whether the backend gives all logits or only those asked for. */
#pragma once

#include "backend/backend.h"

enum { AN_MAX_ALTERNATIVES = 20 };

/* As in anneal_request, with nothing left at "default". */
typedef struct {
    float temperature, top_p, min_p, repetition_penalty, presence_penalty, frequency_penalty;
    int32_t top_k, logprobs;
    int64_t seed;
} an_sampler_settings;

/* Scratch memory: an_sampler_choose needs one for each id. */
typedef struct {
    uint64_t weight;
    uint32_t rank; /* ordered as the logits are */
    int32_t index;
} an_sampler_candidate;

typedef struct {
    an_sampler_settings settings;
    int32_t vocabulary;
    /* The ids whose logits may be adjusted, and how. `slots` gives each id's place in both, plus one. */
    int32_t *ids, *slots;
    struct an_sampler_adjustment *adjustments;
    size_t count, id_capacity, adjustment_capacity;
} an_sampler;

/* Checks the biases. Free the sampler even if this fails. */
an_code an_sampler_init(an_sampler *sampler, const an_sampler_settings *settings, int32_t vocabulary,
                        const anneal_logit_bias *biases, size_t bias_count, an_error *error);
void an_sampler_free(an_sampler *sampler);

typedef enum { AN_SAMPLER_DRAFT, AN_SAMPLER_PROMPT, AN_SAMPLER_ANSWER } an_sampler_origin;

/* Records tokens for the penalties. A draft's tokens are not penalised yet, but their logits are asked for, since later
 * rows penalise them if they are accepted. Noting a token for the first time invalidates the `also` of earlier
 * an_sampler_ask calls. */
an_code an_sampler_note(an_sampler *sampler, const int32_t *tokens, size_t count, an_sampler_origin origin,
                        an_error *error);
/* The least that the backend must give. `allowed` is the set of ids to choose among, or NULL for all. */
an_logits an_sampler_ask(const an_sampler *sampler, int32_t row, const uint32_t *allowed);
/* Logits that are not finite are ANNEAL_BACKEND. The values are left as they were. */
an_code an_sampler_choose(an_sampler *sampler, const an_logits *logits, const uint32_t *allowed, int32_t position,
                          an_sampler_candidate *scratch, int32_t *token, an_error *error);

/* Writes the log-probability of `token`, then of the likeliest `alternatives` ids. The logits must be complete. */
void an_sampler_logprobs(const an_logits *logits, int32_t token, size_t alternatives, anneal_logprob *out);
