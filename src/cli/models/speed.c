#include "cli/models/speed.h"

#include <stdlib.h>

#include "base/clock.h"

/* Fewer prompt tokens than this go into a step only if the user asks for it. */
enum { SMALLEST_USUAL_CHUNK = 32 };

typedef struct {
    anneal_stream **streams;
    int32_t count; /* that are open */
} batch;

/* Knuth's MMIX generator: the same tokens on every machine and in every run. */
static int32_t random_token(uint64_t *state, int32_t vocabulary) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int32_t)((*state >> 33) % (uint64_t)vocabulary);
}

/* Opening does no work; reading does. Close the batch whether or not this fails. */
static an_code open_batch(anneal_model *model, int32_t vocabulary, int32_t sequences, int32_t length, int32_t budget,
                          batch *out, an_error *error) {
    *out = (batch){.streams = calloc((size_t)sequences, sizeof(anneal_stream *))};
    int32_t *tokens = calloc((size_t)length, sizeof *tokens);
    an_code code = out->streams && tokens ? ANNEAL_OK : an_no_memory(error);
    anneal_request request = anneal_request_defaults();
    request.tokens = tokens;
    request.token_count = (size_t)length;
    request.max_tokens = budget;
    request.ignore_eos = true;
    request.temperature = 0;
    request.presence_penalty = 0;
    request.frequency_penalty = 0;
    request.repetition_penalty = 1;
    uint64_t state = 1;
    while (code == ANNEAL_OK && out->count < sequences) {
        for (int32_t i = 0; i < length; i++) tokens[i] = random_token(&state, vocabulary);
        code = anneal_stream_open(model, &request, &out->streams[out->count], error);
        if (code == ANNEAL_OK) out->count++;
    }
    free(tokens);
    return code;
}

/* Keeps the first failure, which may be `code`. Says whether any sequence had reached its end. */
static an_code close_batch(batch *all, an_code code, bool *any_ended, an_error *error) {
    *any_ended = false;
    for (int32_t i = 0; i < all->count; i++) {
        anneal_result *result;
        an_code closed = anneal_stream_close(all->streams[i], &result, code == ANNEAL_OK ? error : NULL);
        if (code == ANNEAL_OK) code = closed;
        if (result && result->finish != ANNEAL_FINISH_CANCELLED) *any_ended = true;
        anneal_result_free(result);
    }
    free((void *)all->streams);
    return code;
}

/* A stream that fails gives no more pieces, and tells why when it is closed. */
static void read_tokens(anneal_stream *stream, int32_t count) {
    while (count > 0) {
        const anneal_piece *piece = anneal_stream_next(stream);
        if (!piece) return;
        if (piece->token >= 0) count--;
    }
}

/* Returns once every sequence has its first token. */
static void read_prompts(const batch *all) {
    for (int32_t i = 0; i < all->count; i++) read_tokens(all->streams[i], 1);
}

static an_code check_fit(const anneal_info *info, int64_t needed, const char *test, an_error *error) {
    if (needed <= info->context) return ANNEAL_OK;
    return an_fail(error, ANNEAL_TOO_LONG, "the %s test needs a context of %lld tokens, and the context is %d", test,
                   (long long)needed, info->context);
}

an_code an_speed_prefill(anneal_model *model, const anneal_info *info, const an_speed_workload *work, double *rate,
                         an_error *error) {
    AN_TRY(check_fit(info, (int64_t)work->prompt + 1, "prefill", error));
    batch all;
    double start = an_now();
    an_code code = open_batch(model, info->vocabulary, work->parallel, work->prompt, 1, &all, error);
    if (code == ANNEAL_OK) read_prompts(&all);
    *rate = (double)work->prompt * work->parallel / (an_now() - start);
    bool any_ended;
    return close_batch(&all, code, &any_ended, error);
}

/* The first sequence decodes while the others' prompts are read. This bounds how far ahead it gets. */
static int64_t head_start(const an_speed_workload *work) {
    int64_t chunk = work->prefill_chunk ? work->prefill_chunk - work->parallel : SMALLEST_USUAL_CHUNK;
    return (work->parallel - 1) * (((int64_t)work->depth + 1) / (chunk > 1 ? chunk : 1) + 1);
}

/* Prompts are read in the order that they were opened, so from the last sequence's first token on, each step decodes
 * every sequence, provided that none runs out of budget. */
an_code an_speed_decode(anneal_model *model, const anneal_info *info, const an_speed_workload *work, double *rate,
                        an_error *error) {
    /* The budget has two tokens besides the timed ones: the first, which the prompt gives, and one that is never
     * reached. */
    int64_t length = (int64_t)work->depth + 1, budget = (int64_t)work->generate + 2;
    AN_TRY(check_fit(info, length + budget, "decode", error));
    budget += head_start(work);
    if (budget > info->context - length) budget = info->context - length;
    batch all;
    an_code code = open_batch(model, info->vocabulary, work->parallel, (int32_t)length, (int32_t)budget, &all, error);
    if (code == ANNEAL_OK) {
        read_prompts(&all);
        double start = an_now();
        read_tokens(all.streams[all.count - 1], work->generate);
        *rate = (double)work->generate * work->parallel / (an_now() - start);
    }
    bool any_ended;
    AN_TRY(close_batch(&all, code, &any_ended, error));
    if (!any_ended) return ANNEAL_OK;
    return an_fail(error, ANNEAL_LIMIT,
                   "%d sequences did not all decode together; lower --parallel or --depth, or raise --context, "
                   "--prefill-chunk or --memory-limit",
                   work->parallel);
}
