#include "service/models/local_generation.h"

#include <stdlib.h>

#include "api/stream.h"
#include "base/assert.h"
#include "base/clock.h"
#include "service/core/admission.h"
#include "service/models/deadline_monitor.h"
#include "service/models/generation_internal.h"
#include "service/models/model_cache.h"
#include "service/models/model_resolve.h"
#include "service/models/reply_limits.h"

typedef struct {
    an_generation common;
    an_model_location location;
    an_cached_model *cached;
    double keep_s;
    uint64_t reserved;      /* bytes that the call holds for the streams */
    an_monitored monitored; /* it has the streams, of which a closed one is NULL */
    anneal_result **results;
    size_t next_choice; /* the stream to read next, if it is still open */
    size_t open;        /* streams, each of which holds a slot */
    size_t executing;   /* those of them that the service's usage counts as executing */
    an_spelling spellings[AN_MOST_LOGPROBS];
} generation;

/* A fault of the request is the caller's to mend, whichever code the library gives it. */
static an_code blame(an_call *call, an_code code) {
    if (code == ANNEAL_TOO_LONG) call->failure.reason = AN_OVERFLOW;
    if (code == ANNEAL_UNSUPPORTED || code == ANNEAL_LIMIT) call->failure.reason = AN_MALFORMED;
    return code;
}

static an_code check_model(an_call *call, const an_generation_order *order, const generation *g) {
    anneal_info *info;
    AN_TRY(anneal_describe(an_model_cache_handle(g->cached), &info, AN_ERROR(call)));
    bool thinks = info->can_think;
    int32_t context = info->context;
    anneal_info_free(info);
    if (order->must_think && !thinks)
        return an_malformed(call, order->must_think, "%.200s does not support thinking", g->location.view.name);
    if (order->context > context)
        return an_refuse(call, AN_MALFORMED, "num_ctx is %d, but this model's maximum context length is %d tokens",
                         order->context, context);
    return ANNEAL_OK;
}

/* ---- Starting ---- */

static size_t length_of(const char *text) { return text ? strlen(text) : 0; }

/* The memory that parsing, rendering and encoding a request may take for a moment. A small request is not counted,
 * since the number of slots bounds those. */
static uint64_t working_bytes(const anneal_request *request, const anneal_request *earlier) {
    enum { SMALL = 32 << 10, FOR_TEXT = 48, FOR_STOPS = 5 };
    if (earlier && earlier->prompt == request->prompt) return 0;
    uint64_t text = length_of(request->chat_json) + length_of(request->prompt), stops = 0;
    if (!earlier) { /* later choices share these */
        text += length_of(request->json_schema);
        for (size_t i = 0; i < request->stop_count; i++) stops += length_of(request->stop[i]);
    }
    return text + stops > SMALL ? text * FOR_TEXT + stops * FOR_STOPS : 0;
}

static an_code reserve(void *user, uint64_t bytes) {
    generation *g = user;
    AN_TRY(an_call_check(g->common.call));
    AN_TRY(an_call_reserve(g->common.call, bytes));
    g->reserved += bytes;
    return ANNEAL_OK;
}

static an_code reserve_in_all(generation *g, uint64_t bytes) {
    if (bytes > g->reserved) return reserve(g, bytes - g->reserved);
    an_call_give_back(g->common.call, g->reserved - bytes);
    g->reserved = bytes;
    return ANNEAL_OK;
}

/* Gives the most bytes of pages that one of them needs. */
static an_code prepare_streams(generation *g, const an_generation_order *order, uint64_t *state_bytes) {
    an_call *call = g->common.call;
    an_stream_sibling sibling = {0};
    uint64_t repeated = 0;
    for (size_t i = 0; i < order->count; i++) {
        const anneal_request *choice = &order->choices[i];
        uint64_t before = g->reserved;
        AN_TRY(reserve(g, working_bytes(choice, sibling.request)));
        AN_TRY(blame(call, an_stream_prepare(an_model_cache_handle(g->cached), choice, sibling, (an_meter){reserve, g},
                                             &g->monitored.streams[i], AN_ERROR(call))));
        const anneal_stream *stream = g->monitored.streams[i];
        if (i) repeated += stream->own_bytes;
        AN_TRY(an_reply_check_bytes(call, repeated, "the choices", "fewer of them"));
        AN_TRY(reserve_in_all(g, before + stream->own_bytes));
        *state_bytes = an_max(*state_bytes, stream->state_bytes);
        g->common.view.most_tokens = (int32_t)an_max((size_t)g->common.view.most_tokens, stream->sequence->budget);
        sibling = (an_stream_sibling){choice, stream};
    }
    return ANNEAL_OK;
}

static void close_streams(generation *g) {
    for (size_t i = 0; i < g->monitored.count; i++) anneal_stream_cancel(g->monitored.streams[i]);
    for (size_t i = 0; i < g->monitored.count; i++) {
        (void)anneal_stream_close(g->monitored.streams[i], NULL, NULL);
        g->monitored.streams[i] = NULL;
    }
    (void)reserve_in_all(g, 0);
}

/* Gets the model, and room for the streams' pages beside it. If another request has displaced the model meanwhile, this
 * begins again. */
static an_code find_room(generation *g, const an_generation_order *order) {
    an_call *call = g->common.call;
    for (;;) {
        double began = an_now();
        AN_TRY(an_model_cache_acquire(call, &g->location, &g->cached));
        g->common.view =
            (an_generation_view){g->location.view.name, .load_s = g->common.view.load_s + an_now() - began};
        AN_TRY(check_model(call, order, g));
        uint64_t state_bytes = 0;
        bool displaced;
        AN_TRY(prepare_streams(g, order, &state_bytes));
        AN_TRY(an_model_cache_await_pages(call, g->cached, state_bytes, &displaced));
        if (!displaced) return ANNEAL_OK;
        close_streams(g);
        an_model_cache_release(call->service, g->cached, NAN);
        g->cached = NULL;
    }
}

static an_code open_streams(generation *g, const an_generation_order *order) {
    an_call *call = g->common.call;
    AN_TRY(find_room(g, order));
    AN_TRY(an_reply_reserve_logprobs(call, order, g->common.view.most_tokens));
    for (size_t i = 0; i < order->count; i++) AN_TRY(an_stream_submit(g->monitored.streams[i], AN_ERROR(call)));
    g->common.view.prompt_tokens = anneal_stream_prompt_tokens(g->monitored.streams[0]);
    return an_deadline_monitor_add(call->service->deadline_monitor, &g->monitored, AN_ERROR(call));
}

an_code an_local_generation_start(an_call *call, const an_generation_order *order, an_generation **out) {
    generation *g = malloc(sizeof *g);
    if (!g) return an_no_memory(AN_ERROR(call));
    *g = (generation){.common.call = call, .keep_s = order->keep_s};
    *out = &g->common;
    AN_TRY(an_model_resolve(call, order->model, &g->location));
    AN_TRY(an_admission_take_slots(call, order->count));
    g->open = order->count;
    g->monitored.call = (an_call){
        .service = call->service, .deadline = call->deadline, .has_left = call->has_left, .client = call->client};
    g->monitored.streams = calloc(order->count, sizeof(anneal_stream *));
    g->results = calloc(order->count, sizeof(anneal_result *));
    if (!g->monitored.streams || !g->results) return an_no_memory(AN_ERROR(call));
    g->monitored.count = order->count;
    return open_streams(g, order);
}

/* ---- Events ---- */

static void forget_spellings(generation *g) {
    for (an_spelling *s = g->spellings; s < g->spellings + AN_MOST_LOGPROBS; s++) {
        if (!s->bytes) break;
        anneal_free(s->bytes);
        s->bytes = NULL;
    }
}

static an_code give_piece(generation *g, const anneal_piece *piece, an_generation_event *out) {
    an_service *service = g->common.call->service;
    pthread_mutex_lock(&service->lock);
    service->usage.executing += g->open - g->executing;
    if (piece->token >= 0) service->usage.completion_tokens++;
    pthread_mutex_unlock(&service->lock);
    g->executing = g->open;
    out->piece = piece;
    out->spellings = g->spellings;
    AN_ASSERT(piece->logprob_count <= AN_MOST_LOGPROBS);
    for (size_t i = 0; i < piece->logprob_count; i++)
        AN_TRY(anneal_detokenize(an_model_cache_handle(g->cached), &piece->logprobs[i].id, 1, &g->spellings[i].bytes,
                                 &g->spellings[i].length, AN_ERROR(g->common.call)));
    return ANNEAL_OK;
}

static an_code give_result(generation *g, an_generation_event *out) {
    an_call *call = g->common.call;
    an_service *service = call->service;
    an_failure stopped;
    anneal_stream *stream =
        an_deadline_monitor_take_stream(service->deadline_monitor, &g->monitored, out->choice, &stopped);
    AN_TRY(anneal_stream_close(stream, &g->results[out->choice], AN_ERROR(call)));
    out->result = g->results[out->choice];
    if (out->result->finish == ANNEAL_FINISH_CANCELLED) {
        call->failure = stopped;
        return ANNEAL_CANCELLED;
    }
    size_t executing = g->executing ? 1 : 0;
    an_admission_return_slots(service, 1, executing);
    g->executing -= executing;
    g->open--;
    return ANNEAL_OK;
}

/* Goes round the streams that are still open, of which there must be one. */
static size_t choose_stream(generation *g) {
    for (;;) {
        size_t choice = g->next_choice;
        g->next_choice = (choice + 1) % g->monitored.count;
        if (g->monitored.streams[choice]) return choice;
    }
}

an_code an_local_generation_next(an_generation *common, an_generation_event *out) {
    generation *g = (generation *)common;
    forget_spellings(g);
    if (!g->open) return ANNEAL_OK;
    AN_TRY(an_call_check(g->common.call));
    out->choice = choose_stream(g);
    const anneal_piece *piece = anneal_stream_next(g->monitored.streams[out->choice]);
    return piece ? give_piece(g, piece, out) : give_result(g, out);
}

void an_local_generation_free(an_generation *common) {
    generation *g = (generation *)common;
    an_service *service = g->common.call->service;
    an_deadline_monitor_remove(service->deadline_monitor, &g->monitored);
    close_streams(g);
    for (size_t i = 0; i < g->monitored.count; i++) anneal_result_free(g->results[i]);
    an_model_cache_release(service, g->cached, g->keep_s);
    an_admission_return_slots(service, g->open, g->executing);
    forget_spellings(g);
    free(g->monitored.streams);
    free(g->results);
    free(g);
}

/* If the model is not in memory, only its tokenizer and template are loaded. */
an_code an_local_generation_count_tokens(an_call *call, const an_generation_order *order, size_t *out) {
    an_model_location location;
    AN_TRY(an_model_resolve(call, order->model, &location));
    AN_TRY(an_call_reserve(call, working_bytes(order->choices, NULL)));
    AN_TRY(an_admission_take_slots(call, 1));
    an_cached_model *cached;
    int32_t *tokens = NULL;
    an_code code = an_model_cache_acquire_text(call, &location, &cached);
    if (code == ANNEAL_OK)
        code =
            blame(call, anneal_tokenize(an_model_cache_handle(cached), order->choices, &tokens, out, AN_ERROR(call)));
    anneal_free(tokens);
    an_model_cache_release(call->service, cached, NAN);
    an_admission_return_slots(call->service, 1, 0);
    return code;
}
