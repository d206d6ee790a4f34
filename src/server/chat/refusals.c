#include "server/chat/refusals.h"

#include "server/http/json_body.h"

#define MERGE_IT "merge the adapter into the weights, and serve that folder"
#define USE_A_SCHEMA "give a JSON Schema in the protocol's own field"

const an_chat_refusal an_chat_foreign_options[] = {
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

static an_code refuse(an_exchange *x, const an_chat_refusal *option) {
    const char *harmless = option->harmless ? option->harmless : "";
    const char *cure = option->cure ? option->cure : "";
    return an_malformed(&x->call, option->name, "this option is not supported%s%.*s%s%s",
                        *harmless ? ", except as " : "", (int)strcspn(harmless, " "), harmless, *cure ? ": " : "",
                        cure);
}

an_code an_chat_refuse(an_exchange *x, const json_t *object, const an_chat_refusal *table) {
    for (const an_chat_refusal *option = table; option->name; option++) {
        const json_t *value = an_json_given(object, option->name);
        if (!value) continue;
        const char *text = an_http_json_dump(x, value);
        if (!text) return an_exchange_no_memory(x);
        bool is_empty = an_is_among(text, "[] {} \"\"");
        bool is_harmless = option->harmless && an_is_among(text, option->harmless);
        if (!is_empty && !is_harmless) return refuse(x, option);
    }
    return ANNEAL_OK;
}
