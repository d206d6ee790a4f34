/* sampler.c: sampling without sorting.
 *
 * Candidates stay in the order of their ids, and each filter removes some. Probabilities are integers, so their sums do
 * not depend on order, and the edge of top-k or top-p is found by a radix search in linear time. */
#include "engine/generate/sampler.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "base/bits.h"
#include "base/memory.h"

#define FULL_WEIGHT 0x1p38F    /* of the likeliest token; 2^25 of them still sum within 63 bits */
#define LEAST_EXPONENT (-27.0) /* below this a weight rounds to nothing */
#define MAX_BIAS 1e6F
enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

typedef struct an_sampler_adjustment {
    float bias;
    int32_t uses; /* in the answer */
    bool seen;    /* in the prompt or the answer */
    float *logit; /* while a token is being chosen: where it is, and what it was */
    float original;
} an_sampler_adjustment;

/* ---- Bias and penalties ---- */

static bool penalises(const an_sampler_settings *settings, an_sampler_origin origin) {
    if (settings->repetition_penalty != 1) return true;
    return origin != AN_SAMPLER_PROMPT && (settings->presence_penalty != 0 || settings->frequency_penalty != 0);
}

static an_sampler_adjustment *adjustment_of(an_sampler *sampler, int32_t id) {
    if (!sampler->slots) sampler->slots = calloc((size_t)sampler->vocabulary, sizeof *sampler->slots);
    if (!sampler->slots) return NULL;
    if (!sampler->slots[id]) {
        size_t count = sampler->count + 1;
        if (!an_reserve(&sampler->ids, &sampler->id_capacity, count, sizeof *sampler->ids) ||
            !an_reserve(&sampler->adjustments, &sampler->adjustment_capacity, count, sizeof(an_sampler_adjustment)))
            return NULL;
        sampler->ids[sampler->count] = id;
        sampler->adjustments[sampler->count] = (an_sampler_adjustment){0};
        sampler->count = count;
        sampler->slots[id] = (int32_t)count;
    }
    return &sampler->adjustments[sampler->slots[id] - 1];
}

an_code an_sampler_init(an_sampler *sampler, const an_sampler_settings *settings, int32_t vocabulary,
                        const anneal_logit_bias *biases, size_t bias_count, an_error *error) {
    *sampler = (an_sampler){.settings = *settings, .vocabulary = vocabulary};
    int32_t forbidden = 0;
    for (size_t i = 0; i < bias_count; i++) {
        int32_t id = biases[i].id;
        float bias = biases[i].bias;
        if (id < 0 || id >= vocabulary)
            return an_fail(error, ANNEAL_INVALID, "logit_bias names token %d, expected 0 to %d", id, vocabulary - 1);
        if (bias != -INFINITY && !(fabsf(bias) <= MAX_BIAS))
            return an_fail(error, ANNEAL_INVALID,
                           "logit_bias of token %d must be within a million of zero, or minus infinity", id);
        an_sampler_adjustment *adjustment = adjustment_of(sampler, id);
        if (!adjustment) return an_no_memory(error);
        if (sampler->count != i + 1) return an_fail(error, ANNEAL_INVALID, "logit_bias names token %d twice", id);
        adjustment->bias = bias;
        if (bias == -INFINITY) forbidden++;
    }
    if (forbidden == vocabulary) return an_fail(error, ANNEAL_INVALID, "logit_bias forbids every token");
    return ANNEAL_OK;
}

void an_sampler_free(an_sampler *sampler) {
    free(sampler->ids);
    free(sampler->slots);
    free(sampler->adjustments);
    *sampler = (an_sampler){0};
}

an_code an_sampler_note(an_sampler *sampler, const int32_t *tokens, size_t count, an_sampler_origin origin,
                        an_error *error) {
    if (!penalises(&sampler->settings, origin)) return ANNEAL_OK;
    for (size_t i = 0; i < count; i++) {
        an_sampler_adjustment *adjustment = adjustment_of(sampler, tokens[i]);
        if (!adjustment) return an_no_memory(error);
        if (origin != AN_SAMPLER_DRAFT) adjustment->seen = true;
        if (origin == AN_SAMPLER_ANSWER) adjustment->uses++;
    }
    return ANNEAL_OK;
}

an_logits an_sampler_ask(const an_sampler *sampler, int32_t row, const uint32_t *allowed) {
    const an_sampler_settings *settings = &sampler->settings;
    int32_t keep = settings->temperature == 0 ? 1 : settings->top_k;
    an_logits ask = {.row = row, .limit = sampler->vocabulary, .allowed = settings->logprobs < 0 ? allowed : NULL};
    if (settings->logprobs < 0 && keep > 0 && (size_t)keep + sampler->count < (size_t)sampler->vocabulary) {
        ask.keep = keep;
        ask.also = sampler->ids;
        ask.also_count = sampler->count;
    }
    return ask;
}

static int compare_ids(const void *a, const void *b) { return *(const int32_t *)a - *(const int32_t *)b; }

static float *find_logit(const an_logits *logits, int32_t id) {
    if (!logits->ids) return &logits->values[id];
    const int32_t *found = bsearch(&id, logits->ids, logits->count, sizeof id, compare_ids);
    return found ? &logits->values[found - logits->ids] : NULL;
}

static float adjusted(const an_sampler_settings *settings, const an_sampler_adjustment *adjustment, float logit) {
    if (adjustment->bias == -INFINITY) return -INFINITY;
    logit += adjustment->bias;
    if (adjustment->seen)
        logit = logit < 0 ? logit * settings->repetition_penalty : logit / settings->repetition_penalty;
    if (adjustment->uses) logit -= settings->presence_penalty + settings->frequency_penalty * (float)adjustment->uses;
    return fmaxf(fminf(logit, FLT_MAX), -FLT_MAX);
}

static void adjust(an_sampler *sampler, const an_logits *logits) {
    for (size_t i = 0; i < sampler->count; i++) {
        an_sampler_adjustment *adjustment = &sampler->adjustments[i];
        adjustment->logit = find_logit(logits, sampler->ids[i]);
        if (!adjustment->logit) continue;
        adjustment->original = *adjustment->logit;
        *adjustment->logit = adjusted(&sampler->settings, adjustment, adjustment->original);
    }
}

static void restore(const an_sampler *sampler) {
    for (size_t i = 0; i < sampler->count; i++)
        if (sampler->adjustments[i].logit) *sampler->adjustments[i].logit = sampler->adjustments[i].original;
}

/* ---- Filters ---- */

/* An integer that is ordered as the floats are. */
static uint32_t rank_of(float logit) {
    uint32_t bits;
    logit += 0.0F; /* the two zeros tie */
    memcpy(&bits, &logit, sizeof bits);
    return bits ^ ((0U - (bits >> 31)) | 0x80000000U);
}

/* Keeps the fewest of the likeliest candidates that weigh `needed`, which is at least 1 and at most what all weigh. */
static size_t keep_likeliest(an_sampler_candidate *candidates, size_t count, uint64_t needed) {
    uint64_t edge = 0; /* the rank of the last one kept, found a digit at a time */
    for (int shift = 2 * DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        uint64_t weights[DIGITS] = {0};
        for (size_t i = 0; i < count; i++) {
            uint32_t high = candidates[i].rank >> shift;
            if (high >> DIGIT_BITS == edge) weights[high % DIGITS] += candidates[i].weight;
        }
        size_t digit = DIGITS - 1;
        while (digit > 0 && weights[digit] < needed) {
            needed -= weights[digit];
            digit--;
        }
        edge = edge << DIGIT_BITS | digit;
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        bool tie_wanted = candidates[i].rank == edge && needed > 0;
        if (tie_wanted) needed -= an_min(needed, candidates[i].weight);
        if (tie_wanted || candidates[i].rank > edge) candidates[kept++] = candidates[i];
    }
    return kept;
}

static size_t keep_at_least(an_sampler_candidate *candidates, size_t count, uint64_t least) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (candidates[i].weight >= least) candidates[kept++] = candidates[i];
    return kept;
}

static uint64_t total_weight(const an_sampler_candidate *candidates, size_t count) {
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) total += candidates[i].weight;
    return total;
}

/* ---- Choosing ---- */

static bool is_allowed(const an_logits *logits, const uint32_t *allowed, size_t index) {
    return !allowed || an_bitset_has(allowed, logits->ids ? logits->ids[index] : (int32_t)index);
}

/* SIZE_MAX if every id is forbidden. */
static size_t largest(const an_logits *logits, const uint32_t *allowed) {
    size_t best = SIZE_MAX;
    float most = -INFINITY;
    for (size_t i = 0; i < logits->count; i++) {
        if (logits->values[i] <= most || !is_allowed(logits, allowed, i)) continue;
        most = logits->values[i];
        best = i;
    }
    return best;
}

static uint64_t mix(uint64_t bits) { /* SplitMix64's finaliser */
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

static double uniform(int64_t seed, int32_t position) {
    uint64_t bits = mix(mix((uint64_t)seed) + ((uint64_t)position + 1) * 0x9E3779B97F4A7C15U);
    return (double)(bits >> 11) * 0x1p-53;
}

static size_t draw(const an_sampler_settings *settings, const an_logits *logits, const uint32_t *allowed, double most,
                   int32_t position, an_sampler_candidate *candidates) {
    const float *values = logits->values;
    double sharpness = 1 / (double)settings->temperature;
    size_t count = 0;
    /* Each id is written, and kept only if it counts, because a branch here would be mispredicted often. */
    for (size_t i = 0; i < logits->count; i++) {
        candidates[count] = (an_sampler_candidate){.weight = 1, .rank = rank_of(values[i]), .index = (int32_t)i};
        bool counts = (values[i] - most) * sharpness > LEAST_EXPONENT && is_allowed(logits, allowed, i);
        count += counts;
    }
    if (settings->top_k > 0 && (size_t)settings->top_k < count)
        count = keep_likeliest(candidates, count, (uint64_t)settings->top_k);
    for (size_t i = 0; i < count; i++) {
        float exponent = (float)((values[candidates[i].index] - most) * sharpness);
        candidates[i].weight = (uint64_t)(int64_t)(expf(exponent) * FULL_WEIGHT);
    }
    if (settings->top_p < 1) {
        double needed = ceil((double)total_weight(candidates, count) * settings->top_p);
        count = keep_likeliest(candidates, count, (uint64_t)fmax(needed, 1));
    }
    if (settings->min_p > 0) count = keep_at_least(candidates, count, (uint64_t)(settings->min_p * FULL_WEIGHT));

    uint64_t left = (uint64_t)(uniform(settings->seed, position) * (double)total_weight(candidates, count));
    size_t chosen = 0;
    while (chosen + 1 < count && left >= candidates[chosen].weight) {
        left -= candidates[chosen].weight;
        chosen++;
    }
    return (size_t)candidates[chosen].index;
}

static bool all_finite(const an_logits *logits) {
    int finite = 1;
    for (size_t i = 0; i < logits->count; i++) finite &= fabsf(logits->values[i]) <= FLT_MAX;
    return finite;
}

an_code an_sampler_choose(an_sampler *sampler, const an_logits *logits, const uint32_t *allowed, int32_t position,
                          an_sampler_candidate *scratch, int32_t *token, an_error *error) {
    if (!all_finite(logits))
        return an_fail(error, ANNEAL_BACKEND, "the model's logits for position %d are not finite", position);
    adjust(sampler, logits);
    const an_sampler_settings *settings = &sampler->settings;
    size_t index = largest(logits, allowed);
    if (index != SIZE_MAX && settings->temperature != 0)
        index = draw(settings, logits, allowed, logits->values[index], position, scratch);
    restore(sampler);
    if (index == SIZE_MAX)
        return an_fail(error, ANNEAL_INVALID,
                       "logit_bias, or the vocabulary, leaves no token that the constraint allows");
    *token = logits->ids ? logits->ids[index] : (int32_t)index;
    return ANNEAL_OK;
}

void an_sampler_logprobs(const an_logits *logits, int32_t token, size_t alternatives, anneal_logprob *out) {
    const float *values = logits->values;
    float most = values[largest(logits, NULL)];
    double sum = 0;
    size_t held = 0;
    out[0] = (anneal_logprob){token, values[token]};
    for (size_t i = 0; i < logits->count; i++) {
        sum += expf(fmaxf(values[i] - most, -80)); /* clear of subnormals, which are slow */
        if (held < alternatives)
            held++;
        else if (held == 0 || values[i] <= out[held].logprob)
            continue;
        size_t place = held;
        for (; place > 1 && out[place - 1].logprob < values[i]; place--) out[place] = out[place - 1];
        out[place] = (anneal_logprob){(int32_t)i, values[i]};
    }
    for (size_t i = 0; i <= held; i++) out[i].logprob = (float)((double)out[i].logprob - most - log(sum));
}
