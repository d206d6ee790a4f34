/* openai_request.c: /v1/chat/completions and /v1/completions, coming in. A field that nobody knows is ignored. */
#include <stdlib.h>

#include "server/chat/chat.h"

enum { MOST_CHOICES = 128 };

static const an_refusal REFUSED[] = {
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

static an_code read_biases(an_chat *chat, json_t *object) {
    an_exchange *x = chat->x;
    if (!json_is_object(object)) return an_refuse(&x->call, AN_MALFORMED, "expected an object, by token id");
    anneal_logit_bias *biases = an_arena_alloc(&x->arena, json_object_size(object) * sizeof *biases);
    if (!(chat->request.logit_bias = biases)) return an_exhausted(x);
    const char *id;
    const json_t *bias;
    json_object_foreach(object, id, bias) {
        if (!*id || id[strspn(id, "0123456789")] || strlen(id) > 9 || !json_is_number(bias) ||
            fabs(json_number_value(bias)) > 100)
            return an_malformed(&x->call, id, "expected a token id, with a number from -100 to 100");
        biases[chat->request.logit_bias_count++] =
            (anneal_logit_bias){(int32_t)strtol(id, NULL, 10), (float)json_number_value(bias)};
    }
    return ANNEAL_OK;
}

static an_code read_format(an_chat *chat, const json_t *format) {
    const json_t *type = json_object_get(format, "type");
    const json_t *schema = an_json_given(json_object_get(format, "json_schema"), "schema");
    if (!format || an_json_is(type, "text")) return ANNEAL_OK;
    if (an_json_is(type, "json_object"))
        return an_set_schema(chat, an_json_given(format, "schema")); /* llama.cpp's way */
    if (an_json_is(type, "json_schema") && schema) return an_set_schema(chat, schema);
    return an_malformed(&chat->x->call, "response_format",
                        "expected the type text, json_object, or json_schema with json_schema.schema");
}

static an_code read_common(an_chat *chat, int64_t *n) {
    an_exchange *x = chat->x;
    json_t *biases = an_json_given(x->json, "logit_bias");
    AN_TRY(an_refuse_options(x, x->json, REFUSED));
    AN_TRY(an_read_sampling(chat, x->json));
    AN_TRY(an_read_stops(chat, x->json, "stop"));
    AN_TRY(an_read_budget(chat, x->json, "max_tokens"));
    AN_TRY(an_read_budget(chat, x->json, "max_completion_tokens"));
    AN_TRY(an_get_flag(x, x->json, "ignore_eos", &chat->request.ignore_eos));
    AN_TRY(an_in_field(&x->call,
                       an_get_flag(x, json_object_get(x->json, "stream_options"), "include_usage", &chat->with_usage),
                       "stream_options"));
    if (biases) AN_TRY(an_in_field(&x->call, read_biases(chat, biases), "logit_bias"));
    AN_TRY(read_format(chat, an_json_given(x->json, "response_format")));
    AN_TRY(an_get_whole(x, x->json, "n", 1, MOST_CHOICES, n));
    chat->per_prompt = (size_t)*n;
    chat->request.do_sample |= *n > 1;
    return ANNEAL_OK;
}

/* ---- Chat ---- */

/* These models think or do not: every effort but "none" switches it on. */
static an_code read_thinking(an_chat *chat) {
    an_exchange *x = chat->x;
    const json_t *flag = an_json_given(json_object_get(x->json, "chat_template_kwargs"), "enable_thinking");
    if (!flag) flag = an_json_given(x->json, "enable_thinking");
    const char *effort = NULL;
    AN_TRY(an_get_text(x, x->json, "reasoning_effort", &effort));
    if (effort && !an_is_among(effort, "none minimal low medium high xhigh max"))
        return an_malformed(&x->call, "reasoning_effort", "expected none, minimal, low, medium, high, xhigh or max");
    bool think = effort ? strcmp(effort, "none") != 0 : json_is_true(flag);
    if (json_is_boolean(flag) && think != json_is_true(flag))
        return an_malformed(&x->call, "reasoning_effort", "it disagrees with enable_thinking");
    chat->request.think = think;
    chat->order.must_think = !think ? NULL : effort ? "reasoning_effort" : "enable_thinking";
    return ANNEAL_OK;
}

/* Templates pass over the fields that they do not know. */
static an_code check_message(an_exchange *x, const json_t *message, size_t index, void *user) {
    static const an_refusal refused[] = {{"function_call", .cure = "use tool_calls"},
                                         {.name = "audio"},
                                         {.name = "images"},
                                         {"prefix", "false", "set continue_final_message"},
                                         {"partial", "false", "set continue_final_message"},
                                         {0}};
    (void)index, (void)user;
    return an_refuse_options(x, message, refused);
}

an_code an_read_openai_chat(an_chat *chat) {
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
    int64_t n = 1;
    if (!an_json_given(x->json, "messages")) return an_malformed(&x->call, "messages", "it is missing");
    if (an_json_given(x->json, "web_search_options")) /* even an empty one asks for a search */
        return an_malformed(&x->call, "web_search_options", "this option is not supported");
    AN_TRY(an_refuse_options(x, x->json, (const an_refusal[]){{"echo", .harmless = "false"}, {0}}));
    AN_TRY(read_common(chat, &n));
    AN_TRY(an_read_logprobs(chat));
    AN_TRY(read_thinking(chat));
    AN_TRY(an_get_each(x, x->json, "messages", check_message, NULL));
    AN_TRY(an_converse_with(chat, passed_on));
    return an_chat_make_choices(chat, (size_t)n);
}

/* ---- Plain completion ---- */

static an_code read_prompt(an_exchange *x, const json_t *prompt, anneal_request *choice) {
    if (json_is_string(prompt)) return an_as_text(x, prompt, &choice->prompt);
    if (!json_is_array(prompt))
        return an_refuse(&x->call, AN_MALFORMED, "expected text, token ids, or a list of either");
    int32_t *tokens = an_arena_alloc(&x->arena, json_array_size(prompt) * sizeof *tokens);
    if (!(choice->tokens = tokens)) return an_exhausted(x);
    for (int64_t id; choice->token_count < json_array_size(prompt); tokens[choice->token_count++] = (int32_t)id)
        AN_TRY(an_as_whole(x, json_array_get(prompt, choice->token_count), 0, INT32_MAX, &id));
    return ANNEAL_OK;
}

an_code an_read_openai_completion(an_chat *chat) {
    an_exchange *x = chat->x;
    int64_t n = 1, logprobs = -1;
    bool echo = false;
    chat->request.max_tokens = 16;
    AN_TRY(an_refuse_options(x, x->json, (const an_refusal[]){{"continue_final_message", .harmless = "false"}, {0}}));
    AN_TRY(read_common(chat, &n));
    AN_TRY(an_get_whole(x, x->json, "logprobs", 0, 20, &logprobs));
    AN_TRY(an_get_flag(x, x->json, "echo", &echo));
    chat->request.logprobs = (int32_t)logprobs;
    const json_t *prompt = json_object_get(x->json, "prompt"), *first = json_array_get(prompt, 0);
    bool several = first && !json_is_number(first);
    size_t count = (several ? json_array_size(prompt) : 1) * (size_t)n;
    if (count > MOST_CHOICES)
        return an_malformed(&x->call, "prompt", "with n, it makes more than %d choices", MOST_CHOICES);
    AN_TRY(an_chat_make_choices(chat, count));
    for (size_t i = 0; i < count; i++) {
        anneal_request *choice = &chat->order.choices[i];
        choice->seed = chat->order.choices[i % (size_t)n].seed; /* so a prompt gets what it would get alone */
        if (i % (size_t)n) {                                    /* the choices of one prompt hold it once */
            choice->prompt = choice[-1].prompt;
            choice->tokens = choice[-1].tokens;
            choice->token_count = choice[-1].token_count;
        } else {
            AN_TRY(an_in_field(
                &x->call, read_prompt(x, several ? json_array_get(prompt, i / (size_t)n) : prompt, choice), "prompt"));
        }
        if (echo && (!choice->prompt || logprobs >= 0))
            return an_malformed(&x->call, "echo", "this option is supported only for text, and without logprobs");
        chat->choices[i].echo = echo ? choice->prompt : NULL;
    }
    return ANNEAL_OK;
}
