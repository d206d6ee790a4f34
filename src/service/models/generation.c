#include "service/models/generation.h"

#include <stdio.h>

#include "base/assert.h"
#include "service/core/service_internal.h"
#include "service/models/generation_internal.h"
#include "service/ops.h"

an_code an_generation_start(an_call *call, const an_generation_order *order, an_generation **out) {
    AN_ASSERT(order->count > 0);
    *out = NULL;
    AN_TRY(call->service->ops->generation_start(call, order, out));
    (void)snprintf(call->span.model, sizeof call->span.model, "%s", (*out)->view.model);
    const char *input = order->choices->chat_json ? order->choices->chat_json : order->choices->prompt;
    if (an_telemetry_wants_content(call->service->settings.telemetry))
        call->span.content = json_pack("{s:s*}", "input", input);
    return ANNEAL_OK;
}

an_generation_view an_generation_describe(const an_generation *g) { return g->view; }

/* The span has the tokens of all choices, and the rest from the one that ends first. */
static void note_result(an_generation *g, const anneal_result *r) {
    an_span_record *span = &g->call->span;
    an_service *service = g->call->service;
    span->prompt_tokens += r->prompt_tokens;
    span->cached_tokens += r->cached_tokens;
    span->completion_tokens += r->completion_tokens;
    pthread_mutex_lock(&service->lock);
    service->usage.prompt_tokens += (uint64_t)r->prompt_tokens;
    /* A local reply's listed tokens were counted as their pieces came. A worker's result lists none. */
    service->usage.completion_tokens += (uint64_t)r->completion_tokens - r->token_count;
    pthread_mutex_unlock(&service->lock);
    if (span->finish) return;
    span->finish = anneal_finish_name(r->finish);
    span->first_token_s = (double)(int64_t)(an_wall_ns() - span->began_ns) / 1e9 - r->decode_s;
    span->token_s = r->completion_tokens > 1 ? r->decode_s / (r->completion_tokens - 1) : 0;
    (void)snprintf(span->backend, sizeof span->backend, "%s", r->backend);
    if (span->content) span->content = an_json_put(span->content, "output", json_stringn(r->text, r->text_length));
    an_call_note_fallbacks(g->call, r->backend, r->fallbacks, r->fallback_count);
}

an_code an_generation_next(an_generation *g, an_generation_event *out) {
    *out = (an_generation_event){0};
    AN_TRY(g->call->service->ops->generation_next(g, out));
    if (out->result) note_result(g, out->result);
    return ANNEAL_OK;
}

void an_generation_free(an_generation *g) {
    if (g) g->call->service->ops->generation_free(g);
}

an_code an_generation_count_tokens(an_call *call, const an_generation_order *order, size_t *out) {
    AN_ASSERT(order->count > 0);
    return call->service->ops->generation_count_tokens(call, order, out);
}
