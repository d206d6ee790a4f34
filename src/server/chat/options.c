#include <float.h>
#include <stdlib.h>
#include <strings.h>

#include "server/chat/chat.h"

const char *an_text_of_json(an_exchange *x, const json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    const char *kept = text ? an_arena_copy(&x->arena, text, strlen(text)) : NULL;
    free(text);
    return kept;
}

#define MERGE_IT "merge the adapter into the weights, and serve that folder"
#define USE_A_SCHEMA "give a JSON Schema in the protocol's own field"

const an_refusal an_foreign_options[] = {
    {"lora", .cure = MERGE_IT},
    {"lora_request", .cure = MERGE_IT},
    {"lora_path", .cure = MERGE_IT},
    {"adapter_id", .cure = MERGE_IT},
    {"adapters", .cure = MERGE_IT},
    {"grammar", .cure = USE_A_SCHEMA},
    {"json_schema", .cure = USE_A_SCHEMA},
    {"guided_json", .cure = USE_A_SCHEMA},
    {"guided_regex", .cure = USE_A_SCHEMA},
    {"guided_choice", .cure = USE_A_SCHEMA},
    {"guided_grammar", .cure = USE_A_SCHEMA},
    {"structured_outputs", .cure = USE_A_SCHEMA},
    {"regex", .cure = USE_A_SCHEMA},
    {"ebnf", .cure = USE_A_SCHEMA},
    {"min_tokens", .harmless = "0"},
    {"stop_token_ids", .cure = "give their text as stop strings"},
    {.name = "bad_words"},
    {.name = "allowed_token_ids"},
    {.name = "logits_processors"},
    {"typical_p", .harmless = "1 1.0"},
    {"top_a", .harmless = "0 0.0"},
    {"top_n_sigma", .harmless = "-1 -1.0"},
    {"dynatemp_range", .harmless = "0 0.0"},
    {"mirostat", .harmless = "0"},
    {"dry_multiplier", .harmless = "0 0.0"},
    {"xtc_probability", .harmless = "0 0.0"},
    {"no_repeat_ngram_size", .harmless = "0"},
    {"use_beam_search", .harmless = "false"},
    {.name = "truncate_prompt_tokens"},
    {.name = "prompt_logprobs"},
    {.name = "chat_template"},
    {"documents", .cure = "put them in a message, or in chat_template_kwargs"},
    {"include_stop_str_in_output", .harmless = "false"},
    {"skip_special_tokens", .harmless = "true"},
    {0},
};

an_code an_refuse_options(an_exchange *x, const json_t *object, const an_refusal *table) {
    for (; table->name; table++) {
        const json_t *value = an_json_given(object, table->name);
        const char *text = value ? an_text_of_json(x, value) : "[]", *harmless = table->harmless;
        if (!text) return an_exhausted(x);
        if (an_is_among(text, "[] {} \"\"") || (harmless && an_is_among(text, harmless))) continue;
        return an_malformed(&x->call, table->name, "this option is not supported%s%.*s%s%s",
                            harmless ? ", except as " : "", harmless ? (int)strcspn(harmless, " ") : 0,
                            harmless ? harmless : "", table->cure ? ": " : "", table->cure ? table->cure : "");
    }
    return ANNEAL_OK;
}

static an_code read_real(an_exchange *x, const json_t *object, const char *name, double low, double high, float *out) {
    const json_t *value = an_json_given(object, name);
    if (!value) return ANNEAL_OK;
    double number = json_number_value(value);
    if (!json_is_number(value) || number < low || number > high)
        return an_malformed(&x->call, name, "expected a number from %g to %g", low, high);
    *out = (float)number;
    return ANNEAL_OK;
}

an_code an_read_sampling(an_chat *chat, const json_t *object) {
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
    AN_TRY(an_get_whole(x, object, "top_k", -1, INT32_MAX, &top_k));
    if (an_json_given(object, "top_k")) r->top_k = top_k < 0 ? 0 : (int32_t)top_k; /* both mean off */
    AN_TRY(an_get_whole(x, object, "seed", INT64_MIN, INT64_MAX, &r->seed));
    if (r->seed != -1) r->seed &= INT64_MAX;
    r->do_sample = r->seed != -1; /* these protocols sample by default, so a client expects its seed to matter */
    return ANNEAL_OK;
}

an_code an_read_stops(an_chat *chat, const json_t *object, const char *name) {
    const json_t *value = an_json_given(object, name);
    const char **stops = NULL;
    if (!json_is_string(value)) {
        AN_TRY(an_get_texts(chat->x, object, name, &stops, &chat->request.stop_count));
    } else if (json_string_length(value)) {
        if (!(stops = an_arena_alloc(&chat->x->arena, sizeof *stops))) return an_exhausted(chat->x);
        stops[chat->request.stop_count++] = json_string_value(value);
    }
    chat->request.stop = stops;
    return ANNEAL_OK;
}

an_code an_read_budget(an_chat *chat, const json_t *object, const char *name) {
    if (!an_json_given(object, name)) return ANNEAL_OK;
    int64_t budget = 0;
    if (an_get_whole(chat->x, object, name, -2, INT32_MAX, &budget) != ANNEAL_OK || !budget) {
        chat->x->call.failure = (an_failure){0};
        return an_malformed(&chat->x->call, name, "expected a whole number from 1 to %d, or -1 for no bound",
                            INT32_MAX);
    }
    chat->request.max_tokens = budget < 0 ? 0 : (int32_t)budget;
    return ANNEAL_OK;
}

an_code an_read_logprobs(an_chat *chat) {
    an_exchange *x = chat->x;
    bool wanted = false;
    int64_t top = 0;
    AN_TRY(an_get_flag(x, x->json, "logprobs", &wanted));
    AN_TRY(an_get_whole(x, x->json, "top_logprobs", 0, 20, &top));
    if (top && !wanted) return an_malformed(&x->call, "top_logprobs", "it needs logprobs to be true");
    chat->request.logprobs = wanted ? (int32_t)top : -1;
    return ANNEAL_OK;
}

an_code an_set_schema(an_chat *chat, const json_t *schema) {
    chat->request.json_schema = schema ? an_text_of_json(chat->x, schema) : "{\"type\": \"object\"}";
    return chat->request.json_schema ? ANNEAL_OK : an_exhausted(chat->x);
}

an_code an_converse(an_chat *chat, const char *name, json_t *value) {
    chat->conversation = an_json_put(chat->conversation ? chat->conversation : json_object(), name, value);
    return chat->conversation ? ANNEAL_OK : an_exhausted(chat->x);
}

an_code an_continue_assistant(an_chat *chat) {
    const json_t *messages = json_object_get(chat->conversation, "messages");
    const char *role =
        json_string_value(json_object_get(json_array_get(messages, json_array_size(messages) - 1), "role"));
    return role && strcasecmp(role, "assistant") == 0 ? an_converse(chat, "continue_final_message", json_true())
                                                      : ANNEAL_OK;
}

an_code an_converse_with(an_chat *chat, const char *const *names) {
    for (; *names; names++) {
        json_t *value = an_json_given(chat->x->json, *names);
        if (value) AN_TRY(an_converse(chat, *names, json_incref(value)));
    }
    return ANNEAL_OK;
}
