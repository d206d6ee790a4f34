/* generation.c: an order's choices are streams of the engine, read in turn on the caller's thread. They hold slots as
 * evaluations do, but stand in no lane, since the engine runs them together. */
#include <inttypes.h>
#include <stdlib.h>

#include "api/stream.h"
#include "base/clock.h"
#include "service/fleet/front.h"

enum { MOST_LOGPROBS = 21 };

struct an_generation {
    an_call *call;
    an_generation_view view;
    an_relay *relay; /* on a front, which uses none of the rest */
    an_place_of_model place;
    an_resident *resident;
    double keep_s;
    uint64_t reserved;  /* with the call, for the streams */
    an_watched watched; /* a stream is NULL once it is closed */
    anneal_result **results;
    size_t turn, open, executing;
    an_spelling spellings[MOST_LOGPROBS];
};

/* A fault of the request is the caller's to mend, whichever code the library gives it. */
static an_code blame(an_call *call, an_code code) {
    if (code == ANNEAL_TOO_LONG) call->failure.reason = AN_OVERFLOW;
    if (code == ANNEAL_UNSUPPORTED || code == ANNEAL_LIMIT) call->failure.reason = AN_MALFORMED;
    return code;
}

static an_code check_model(an_call *call, const an_order *order, const an_generation *g) {
    anneal_info *info;
    AN_TRY(anneal_describe(g->resident->model, &info, AN_ERROR(call)));
    bool thinks = info->can_think;
    int32_t context = info->context;
    anneal_info_free(info);
    if (order->must_think && !thinks)
        return an_malformed(call, order->must_think, "%.200s does not support thinking", g->place.view.name);
    if (order->context > context)
        return an_refuse(call, AN_MALFORMED, "num_ctx is %d, but this model's maximum context length is %d tokens",
                         order->context, context);
    return ANNEAL_OK;
}

/* ---- Starting ---- */

static size_t length_of(const char *text) { return text ? strlen(text) : 0; }

/* What parsing, rendering and encoding a request may take for a moment. A small one's is part of its slot. */
static uint64_t working_bytes(const anneal_request *request, const anneal_request *earlier) {
    enum { SMALL = 32 << 10, FOR_TEXT = 48, FOR_STOPS = 5 };
    if (earlier && earlier->prompt == request->prompt) return 0;
    uint64_t text = length_of(request->chat_json) + length_of(request->prompt), stops = 0;
    if (!earlier) text += length_of(request->json_schema);
    for (size_t i = 0; !earlier && i < request->stop_count; i++) stops += length_of(request->stop[i]);
    return text + stops > SMALL ? text * FOR_TEXT + stops * FOR_STOPS : 0;
}

static an_code reserve(void *generation, uint64_t bytes) {
    an_generation *g = generation;
    AN_TRY(an_call_check(g->call));
    AN_TRY(an_call_reserve(g->call, bytes));
    g->reserved += bytes;
    return ANNEAL_OK;
}

static an_code reserve_in_all(an_generation *g, uint64_t bytes) {
    if (bytes > g->reserved) return reserve(g, bytes - g->reserved);
    an_call_give_back(g->call, g->reserved - bytes);
    g->reserved = bytes;
    return ANNEAL_OK;
}

/* What grows with the number of choices is held to the limit on outputs, or a request that is alone could take any
 * amount. */
static an_code check_product(an_call *call, uint64_t bytes, const char *what, const char *cure) {
    uint64_t limit = call->service->settings.max_output;
    if (bytes <= limit) return ANNEAL_OK;
    return an_refuse(call, AN_TOO_LARGE, "%s could take %" PRIu64 " bytes, and the limit is %" PRIu64 ": ask for %s",
                     what, bytes, limit, cure);
}

/* For as many as the budgets allow, so that no reply is refused half way. They last until the answer has been sent. */
static an_code reserve_logprobs(an_generation *g, const an_order *order) {
    enum { LOGPROB_BYTES = 40 }; /* the engine's copy, the result's, and the caller's with its spelling */
    if (!g->call->count_bytes) return ANNEAL_OK; /* on a worker, whose front counts them */
    uint64_t count = order->count * (uint64_t)g->view.most_tokens * (uint64_t)(order->choices->logprobs + 1);
    AN_TRY(check_product(g->call, count * LOGPROB_BYTES, "the log-probabilities",
                         "fewer tokens, choices or alternatives"));
    return an_call_reserve(g->call, count * LOGPROB_BYTES);
}

/* Gives the most bytes of pages that one of them needs. */
static an_code prepare_streams(an_generation *g, const an_order *order, uint64_t *page_bytes) {
    an_call *call = g->call;
    an_sibling sibling = {0};
    uint64_t repeated = 0;
    for (size_t i = 0; i < order->count; i++) {
        const anneal_request *choice = &order->choices[i];
        uint64_t before = g->reserved;
        AN_TRY(reserve(g, working_bytes(choice, sibling.request)));
        AN_TRY(blame(call, an_stream_prepare(g->resident->model, choice, sibling, (an_meter){reserve, g},
                                             &g->watched.streams[i], AN_ERROR(call))));
        const anneal_stream *stream = g->watched.streams[i];
        if (i) repeated += stream->own_bytes;
        AN_TRY(check_product(call, repeated, "the choices", "fewer of them"));
        AN_TRY(reserve_in_all(g, before + stream->own_bytes));
        *page_bytes = an_max(*page_bytes, stream->page_bytes);
        g->view.most_tokens = (int32_t)an_max((size_t)g->view.most_tokens, stream->sequence->budget);
        sibling = (an_sibling){choice, stream};
    }
    return ANNEAL_OK;
}

static void close_streams(an_generation *g) {
    for (size_t i = 0; i < g->watched.count; i++) anneal_stream_cancel(g->watched.streams[i]);
    for (size_t i = 0; i < g->watched.count; i++) {
        (void)anneal_stream_close(g->watched.streams[i], NULL, NULL);
        g->watched.streams[i] = NULL;
    }
    (void)reserve_in_all(g, 0);
}

/* Gets the model, and room beside it. If another request's need of room has displaced it meanwhile, all begins again.
 */
static an_code find_room(an_generation *g, const an_order *order) {
    an_call *call = g->call;
    for (;;) {
        double began = an_now();
        AN_TRY(an_acquire(call, &g->place, &g->resident));
        g->view = (an_generation_view){g->place.view.name, .load_s = g->view.load_s + an_now() - began};
        AN_TRY(check_model(call, order, g));
        uint64_t page_bytes = 0;
        bool displaced;
        AN_TRY(prepare_streams(g, order, &page_bytes));
        AN_TRY(an_await_pages(call, g->resident, page_bytes, &displaced));
        if (!displaced) return ANNEAL_OK;
        close_streams(g);
        an_let_go(call->service, g->resident, NAN);
        g->resident = NULL;
    }
}

static an_code open_streams(an_generation *g, const an_order *order) {
    an_call *call = g->call;
    AN_TRY(find_room(g, order));
    AN_TRY(reserve_logprobs(g, order));
    for (size_t i = 0; i < order->count; i++) AN_TRY(an_stream_submit(g->watched.streams[i], AN_ERROR(call)));
    g->view.prompt_tokens = anneal_stream_prompt_tokens(g->watched.streams[0]);
    return an_watch_over(&call->service->chat.watchman, &g->watched, AN_ERROR(call));
}

static an_code start_here(an_generation *g, const an_order *order) {
    an_call *call = g->call;
    g->keep_s = order->keep_s;
    AN_TRY(an_locate(call, order->model, &g->place));
    AN_TRY(an_take_slots(call, order->count));
    g->open = order->count;
    g->watched = (an_watched){.call = {call->service, call->deadline, call->has_left, .client = call->client},
                              .streams = calloc(order->count, sizeof(anneal_stream *))};
    g->results = calloc(order->count, sizeof(anneal_result *));
    if (!g->watched.streams || !g->results) return an_no_memory(AN_ERROR(call));
    g->watched.count = order->count;
    return open_streams(g, order);
}

an_code an_generation_start(an_call *call, const an_order *order, an_generation **out) {
    an_generation *g = *out = calloc(1, sizeof *g);
    if (!g) return an_no_memory(AN_ERROR(call));
    g->call = call;
    AN_TRY(call->service->fleet ? an_relay_start(call, order, &g->view, &g->relay) : start_here(g, order));
    if (g->relay) AN_TRY(reserve_logprobs(g, order));
    (void)snprintf(call->span.model, sizeof call->span.model, "%s", g->view.model);
    const char *input = order->choices->chat_json ? order->choices->chat_json : order->choices->prompt;
    if (an_telemetry_wants_content(call->service->settings.telemetry))
        call->span.content = json_pack("{s:s*}", "input", input);
    return ANNEAL_OK;
}

an_generation_view an_generation_describe(const an_generation *g) { return g->view; }

/* ---- Events ---- */

static void forget_spellings(an_generation *g) {
    for (an_spelling *s = g->spellings; s < g->spellings + MOST_LOGPROBS && s->bytes; s++) {
        anneal_free(s->bytes);
        s->bytes = NULL;
    }
}

static an_code give_piece(an_generation *g, const anneal_piece *piece, an_event *out) {
    an_service *service = g->call->service;
    pthread_mutex_lock(&service->lock);
    service->usage.executing += g->open - g->executing;
    service->usage.completion_tokens += piece->token >= 0;
    pthread_mutex_unlock(&service->lock);
    g->executing = g->open;
    out->piece = piece;
    out->spellings = g->spellings;
    for (size_t i = 0; i < piece->logprob_count; i++)
        AN_TRY(anneal_detokenize(g->resident->model, &piece->logprobs[i].id, 1, &g->spellings[i].bytes,
                                 &g->spellings[i].length, AN_ERROR(g->call)));
    return ANNEAL_OK;
}

static an_code give_result(an_generation *g, an_event *out) {
    an_call *call = g->call;
    an_service *service = call->service;
    pthread_mutex_lock(&service->chat.watchman.lock);
    anneal_stream *stream = g->watched.streams[out->choice];
    g->watched.streams[out->choice] = NULL;
    an_failure stopped = g->watched.call.failure;
    pthread_mutex_unlock(&service->chat.watchman.lock);
    AN_TRY(anneal_stream_close(stream, &g->results[out->choice], AN_ERROR(call)));
    out->result = g->results[out->choice];
    if (out->result->finish == ANNEAL_FINISH_CANCELLED) {
        call->failure = stopped;
        return ANNEAL_CANCELLED;
    }
    an_return_slots(service, 1, g->executing > 0);
    g->executing -= g->executing > 0;
    g->open--;
    return ANNEAL_OK;
}

/* The span has the tokens of all choices, and the rest from the one that ends first. */
static void note_result(an_generation *g, const anneal_result *r) {
    an_span_record *span = &g->call->span;
    an_service *service = g->call->service;
    span->prompt_tokens += r->prompt_tokens, span->cached_tokens += r->cached_tokens,
        span->completion_tokens += r->completion_tokens;
    pthread_mutex_lock(&service->lock);
    service->usage.prompt_tokens += (uint64_t)r->prompt_tokens;
    service->usage.completion_tokens += (uint64_t)r->completion_tokens - r->token_count;
    pthread_mutex_unlock(&service->lock);
    if (span->finish) return;
    span->finish = anneal_finish_name(r->finish);
    span->first_token_s = (double)(int64_t)(an_wall_ns() - span->began_ns) / 1e9 - r->decode_s;
    span->token_s = r->completion_tokens > 1 ? r->decode_s / (r->completion_tokens - 1) : 0;
    (void)snprintf(span->backend, sizeof span->backend, "%s", r->backend);
    if (span->content) span->content = an_json_put(span->content, "output", json_stringn(r->text, r->text_length));
    an_note_fallbacks(g->call, r->backend, r->fallbacks, r->fallback_count);
}

static an_code next_here(an_generation *g, an_event *out) {
    *out = (an_event){0};
    forget_spellings(g);
    if (!g->open) return ANNEAL_OK;
    AN_TRY(an_call_check(g->call));
    while (!g->watched.streams[out->choice = g->turn++ % g->watched.count]) continue;
    const anneal_piece *piece = anneal_stream_next(g->watched.streams[out->choice]);
    return piece ? give_piece(g, piece, out) : give_result(g, out);
}

an_code an_generation_next(an_generation *g, an_event *out) {
    AN_TRY(g->relay ? an_relay_next(g->relay, out) : next_here(g, out));
    if (out->result) note_result(g, out->result);
    return ANNEAL_OK;
}

void an_generation_free(an_generation *g) {
    if (!g) return;
    an_relay_free(g->relay);
    an_service *service = g->call->service;
    an_stop_watching(&service->chat.watchman, &g->watched);
    close_streams(g);
    for (size_t i = 0; i < g->watched.count; i++) anneal_result_free(g->results[i]);
    an_let_go(service, g->resident, g->keep_s);
    an_return_slots(service, g->open, g->executing);
    forget_spellings(g);
    free(g->watched.streams), free(g->results);
    free(g);
}

/* A model that is not in memory lends only its tokenizer. */
an_code an_count_tokens(an_call *call, const an_order *order, size_t *out) {
    if (call->service->fleet) return an_fleet_count_tokens(call, order, out);
    an_place_of_model place;
    AN_TRY(an_locate(call, order->model, &place));
    AN_TRY(an_call_reserve(call, working_bytes(order->choices, NULL)));
    AN_TRY(an_take_slots(call, 1));
    an_resident *resident;
    int32_t *tokens = NULL;
    an_code code = an_acquire_text(call, &place, &resident);
    if (code == ANNEAL_OK)
        code = blame(call, anneal_tokenize(resident->model, order->choices, &tokens, out, AN_ERROR(call)));
    anneal_free(tokens);
    an_let_go(call->service, resident, NAN);
    an_return_slots(call->service, 1, 0);
    return code;
}
