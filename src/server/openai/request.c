#include "server/openai/request.h"

#include <stdlib.h>

#include "server/chat/answer.h"
#include "server/chat/conversation.h"
#include "server/chat/options.h"
#include "server/chat/refusals.h"
#include "server/http/fields.h"

enum { MOST_CHOICES = 128 };

static const an_chat_refusal REFUSED[] = {
    {.name = "audio"},
    {"modalities", .harmless = "[\"text\"]"},
    {.name = "prediction"},
    {"functions", .cure = "use tools"},
    {"function_call", "\"none\"", "use tool_choice"},
    {.name = "moderation"},
    {"verbosity", .harmless = "\"medium\""},
    {.name = "suffix"},
    {"best_of", .harmless = "1"},
    {"n_predict", "-1", "use max_tokens"},
    {"max_new_tokens", .cure = "use max_tokens"},
    {0},
};

static an_code read_biases(an_chat_exchange *chat, json_t *object) {
    an_exchange *x = chat->x;
    if (!json_is_object(object)) return an_refuse(&x->call, AN_MALFORMED, "expected an object, by token id");
    anneal_logit_bias *biases = an_arena_alloc(&x->arena, json_object_size(object) * sizeof *biases);
    if (!biases) return an_exchange_no_memory(x);
    chat->request.logit_bias = biases;
    const char *id;
    const json_t *bias;
    json_object_foreach(object, id, bias) {
        bool is_id = *id && !id[strspn(id, "0123456789")] && strlen(id) <= 9;
        if (!is_id || !json_is_number(bias) || fabs(json_number_value(bias)) > 100)
            return an_malformed(&x->call, id, "expected a token id, with a number from -100 to 100");
        biases[chat->request.logit_bias_count++] =
            (anneal_logit_bias){(int32_t)strtol(id, NULL, 10), (float)json_number_value(bias)};
    }
    return ANNEAL_OK;
}

static an_code read_format(an_chat_exchange *chat, const json_t *format) {
    const json_t *type = json_object_get(format, "type");
    const json_t *schema = an_json_given(json_object_get(format, "json_schema"), "schema");
    if (!format || an_json_is(type, "text")) return ANNEAL_OK;
    if (an_json_is(type, "json_object"))
        return an_chat_set_schema(chat, an_json_given(format, "schema")); /* llama.cpp's way */
    if (an_json_is(type, "json_schema") && schema) return an_chat_set_schema(chat, schema);
    return an_malformed(&chat->x->call, "response_format",
                        "expected the type text, json_object, or json_schema with json_schema.schema");
}

static an_code read_common(an_chat_exchange *chat, an_openai_options *options) {
    an_exchange *x = chat->x;
    json_t *biases = an_json_given(x->json, "logit_bias");
    AN_TRY(an_chat_refuse(x, x->json, REFUSED));
    AN_TRY(an_chat_read_sampling(chat, x->json));
    AN_TRY(an_chat_read_stops(chat, x->json, "stop"));
    AN_TRY(an_chat_read_max_tokens(chat, x->json, "max_tokens"));
    AN_TRY(an_chat_read_max_tokens(chat, x->json, "max_completion_tokens"));
    AN_TRY(an_fields_flag(x, x->json, "ignore_eos", &chat->request.ignore_eos));
    AN_TRY(an_in_field(
        &x->call, an_fields_flag(x, json_object_get(x->json, "stream_options"), "include_usage", &options->with_usage),
        "stream_options"));
    if (biases) AN_TRY(an_in_field(&x->call, read_biases(chat, biases), "logit_bias"));
    AN_TRY(read_format(chat, an_json_given(x->json, "response_format")));
    int64_t n = 1;
    AN_TRY(an_fields_whole(x, x->json, "n", 1, MOST_CHOICES, &n));
    options->per_prompt = (size_t)n;
    if (n > 1) chat->request.do_sample = true;
    return ANNEAL_OK;
}

/* ---- Chat ---- */

/* These models think or do not: every effort but "none" switches it on. */
static an_code read_thinking(an_chat_exchange *chat) {
    an_exchange *x = chat->x;
    const json_t *flag = an_json_given(json_object_get(x->json, "chat_template_kwargs"), "enable_thinking");
    if (!flag) flag = an_json_given(x->json, "enable_thinking");
    const char *effort = NULL;
    AN_TRY(an_fields_text(x, x->json, "reasoning_effort", &effort));
    if (effort && !an_is_among(effort, "none minimal low medium high xhigh max"))
        return an_malformed(&x->call, "reasoning_effort", "expected none, minimal, low, medium, high, xhigh or max");
    bool think = effort ? strcmp(effort, "none") != 0 : json_is_true(flag);
    if (json_is_boolean(flag) && think != json_is_true(flag))
        return an_malformed(&x->call, "reasoning_effort", "it disagrees with enable_thinking");
    chat->request.think = think;
    if (think) chat->order.must_think = effort ? "reasoning_effort" : "enable_thinking";
    return ANNEAL_OK;
}

/* A template would pass over these fields in silence, since it does not know them. */
static an_code check_message(an_exchange *x, const json_t *message, size_t index, void *user) {
    static const an_chat_refusal refused[] = {{"function_call", .cure = "use tool_calls"},
                                              {.name = "audio"},
                                              {.name = "images"},
                                              {"prefix", "false", "set continue_final_message"},
                                              {"partial", "false", "set continue_final_message"},
                                              {0}};
    (void)index;
    (void)user;
    return an_chat_refuse(x, message, refused);
}

an_code an_openai_read_chat(an_chat_exchange *chat, an_openai_options *options) {
    static const char *const passed_on[] = {"messages",
                                            "tools",
                                            "tool_choice",
                                            "parallel_tool_calls",
                                            "enable_thinking",
                                            "chat_template_kwargs",
                                            "add_generation_prompt",
                                            "continue_final_message",
                                            NULL};
    an_exchange *x = chat->x;
    if (!an_json_given(x->json, "messages")) return an_malformed(&x->call, "messages", "it is missing");
    if (an_json_given(x->json, "web_search_options")) /* even an empty one asks for a search */
        return an_malformed(&x->call, "web_search_options", "this option is not supported");
    AN_TRY(an_chat_refuse(x, x->json, (const an_chat_refusal[]){{"echo", .harmless = "false"}, {0}}));
    AN_TRY(read_common(chat, options));
    AN_TRY(an_chat_read_logprobs(chat));
    AN_TRY(read_thinking(chat));
    AN_TRY(an_fields_each(x, x->json, "messages", check_message, NULL));
    AN_TRY(an_chat_conversation_copy(chat, passed_on));
    return an_chat_exchange_make_choices(chat, options->per_prompt);
}

/* ---- Plain completion ---- */

static an_code read_prompt(an_exchange *x, const json_t *prompt, anneal_request *choice) {
    if (json_is_string(prompt)) return an_fields_as_text(x, prompt, &choice->prompt);
    if (!json_is_array(prompt))
        return an_refuse(&x->call, AN_MALFORMED, "expected text, token ids, or a list of either");
    int32_t *tokens = an_arena_alloc(&x->arena, json_array_size(prompt) * sizeof *tokens);
    if (!tokens) return an_exchange_no_memory(x);
    for (size_t i = 0; i < json_array_size(prompt); i++) {
        int64_t id;
        AN_TRY(an_fields_as_whole(x, json_array_get(prompt, i), 0, INT32_MAX, &id));
        tokens[i] = (int32_t)id;
    }
    choice->tokens = tokens;
    choice->token_count = json_array_size(prompt);
    return ANNEAL_OK;
}

/* Makes the choices of one prompt, which share its text or tokens. They take the seeds of the first prompt's, so that a
 * prompt gets what it would get alone. */
static an_code fill_choices(an_chat_exchange *chat, const json_t *prompt, anneal_request *choices, size_t count) {
    AN_TRY(an_in_field(&chat->x->call, read_prompt(chat->x, prompt, &choices[0]), "prompt"));
    for (size_t i = 0; i < count; i++) {
        choices[i].seed = chat->order.choices[i].seed;
        choices[i].prompt = choices[0].prompt;
        choices[i].tokens = choices[0].tokens;
        choices[i].token_count = choices[0].token_count;
    }
    return ANNEAL_OK;
}

an_code an_openai_read_completion(an_chat_exchange *chat, an_openai_options *options) {
    an_exchange *x = chat->x;
    int64_t logprobs = -1;
    chat->request.max_tokens = 16;
    AN_TRY(an_chat_refuse(x, x->json, (const an_chat_refusal[]){{"continue_final_message", .harmless = "false"}, {0}}));
    AN_TRY(read_common(chat, options));
    AN_TRY(an_fields_whole(x, x->json, "logprobs", 0, 20, &logprobs));
    AN_TRY(an_fields_flag(x, x->json, "echo", &options->echo));
    chat->request.logprobs = (int32_t)logprobs;
    const json_t *prompt = json_object_get(x->json, "prompt"), *first = json_array_get(prompt, 0);
    bool several = first && !json_is_number(first);
    size_t prompts = several ? json_array_size(prompt) : 1, each = options->per_prompt;
    if (prompts * each > MOST_CHOICES)
        return an_malformed(&x->call, "prompt", "with n, it makes more than %d choices", MOST_CHOICES);
    AN_TRY(an_chat_exchange_make_choices(chat, prompts * each));
    for (size_t i = 0; i < prompts; i++) {
        anneal_request *choices = &chat->order.choices[i * each];
        AN_TRY(fill_choices(chat, several ? json_array_get(prompt, i) : prompt, choices, each));
        if (options->echo && (!choices->prompt || logprobs >= 0))
            return an_malformed(&x->call, "echo", "this option is supported only for text, and without logprobs");
    }
    return ANNEAL_OK;
}
