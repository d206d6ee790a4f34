#include "server/chat/options.h"

#include "server/http/fields.h"
#include "server/http/json_body.h"

static an_code read_real(an_exchange *x, const json_t *object, const char *name, double low, double high, float *out) {
    const json_t *value = an_json_given(object, name);
    if (!value) return ANNEAL_OK;
    double number = json_number_value(value);
    if (!json_is_number(value) || number < low || number > high)
        return an_malformed(&x->call, name, "expected a number from %g to %g", low, high);
    *out = (float)number;
    return ANNEAL_OK;
}

an_code an_chat_read_sampling(an_chat_exchange *chat, const json_t *object) {
    an_exchange *x = chat->x;
    anneal_request *r = &chat->request;
    AN_TRY(read_real(x, object, "temperature", 0, 2, &r->temperature));
    AN_TRY(read_real(x, object, "top_p", 0, 1, &r->top_p));
    AN_TRY(read_real(x, object, "min_p", 0, 1, &r->min_p));
    AN_TRY(read_real(x, object, "repeat_penalty", 0.01, 100, &r->repetition_penalty));
    AN_TRY(read_real(x, object, "repetition_penalty", 0.01, 100, &r->repetition_penalty));
    AN_TRY(read_real(x, object, "presence_penalty", -2, 2, &r->presence_penalty));
    AN_TRY(read_real(x, object, "frequency_penalty", -2, 2, &r->frequency_penalty));
    int64_t top_k = 0;
    AN_TRY(an_fields_whole(x, object, "top_k", -1, INT32_MAX, &top_k));
    if (an_json_given(object, "top_k")) r->top_k = top_k < 0 ? 0 : (int32_t)top_k; /* -1 and 0 both mean off */
    AN_TRY(an_fields_whole(x, object, "seed", INT64_MIN, INT64_MAX, &r->seed));
    if (r->seed != -1) r->seed &= INT64_MAX;
    r->do_sample = r->seed != -1; /* these protocols sample by default, so a client expects its seed to matter */
    return ANNEAL_OK;
}

an_code an_chat_read_stops(an_chat_exchange *chat, const json_t *object, const char *name) {
    const json_t *value = an_json_given(object, name);
    const char **stops = NULL;
    if (!json_is_string(value)) {
        AN_TRY(an_fields_texts(chat->x, object, name, &stops, &chat->request.stop_count));
    } else if (json_string_length(value)) {
        stops = an_arena_alloc(&chat->x->arena, sizeof *stops);
        if (!stops) return an_exchange_no_memory(chat->x);
        stops[0] = json_string_value(value);
        chat->request.stop_count = 1;
    }
    chat->request.stop = stops;
    return ANNEAL_OK;
}

an_code an_chat_read_max_tokens(an_chat_exchange *chat, const json_t *object, const char *name) {
    if (!an_json_given(object, name)) return ANNEAL_OK;
    int64_t budget = 0;
    if (an_fields_whole(chat->x, object, name, -2, INT32_MAX, &budget) != ANNEAL_OK || !budget) {
        chat->x->call.failure = (an_failure){0}; /* its message would offer 0 */
        return an_malformed(&chat->x->call, name, "expected a whole number from 1 to %d, or -1 for no bound",
                            INT32_MAX);
    }
    chat->request.max_tokens = budget < 0 ? 0 : (int32_t)budget;
    return ANNEAL_OK;
}

an_code an_chat_read_logprobs(an_chat_exchange *chat) {
    an_exchange *x = chat->x;
    bool wanted = false;
    int64_t top = 0;
    AN_TRY(an_fields_flag(x, x->json, "logprobs", &wanted));
    AN_TRY(an_fields_whole(x, x->json, "top_logprobs", 0, 20, &top));
    if (top && !wanted) return an_malformed(&x->call, "top_logprobs", "it needs logprobs to be true");
    chat->request.logprobs = wanted ? (int32_t)top : -1;
    return ANNEAL_OK;
}

an_code an_chat_set_schema(an_chat_exchange *chat, const json_t *schema) {
    chat->request.json_schema = schema ? an_http_json_dump(chat->x, schema) : "{\"type\": \"object\"}";
    return chat->request.json_schema ? ANNEAL_OK : an_exchange_no_memory(chat->x);
}
