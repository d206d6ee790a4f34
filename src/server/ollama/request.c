#include "server/ollama/request.h"

#include <stdlib.h>

#include "server/chat/conversation.h"
#include "server/chat/options.h"
#include "server/chat/refusals.h"
#include "server/http/fields.h"
#include "server/ollama/context.h"

static const an_chat_refusal REFUSED[] = {{.name = "suffix"},
                                          {.name = "template"},
                                          {.name = "images"},
                                          {"truncate", .harmless = "false"},
                                          {"shift", .harmless = "false"},
                                          {0}};

/* num_keep is not here, since nothing is ever cut, nor num_batch, which changes no result. */
static const an_chat_refusal REFUSED_OPTIONS[] = {
    {"tfs_z", .harmless = "1 1.0"},          {"penalize_newline", .harmless = "true"},
    {"num_thread", .harmless = "0"},         {"num_gpu", .harmless = "-1"},
    {"main_gpu", .harmless = "0"},           {"numa", .harmless = "false"},
    {"low_vram", .harmless = "false"},       {"f16_kv", .harmless = "true"},
    {"use_mlock", .harmless = "false"},      {"use_mmap", .harmless = "false"},
    {"logits_all", .harmless = "false"},     {"vocab_only", .harmless = "false"},
    {"embedding_only", .harmless = "false"}, {0},
};

an_code an_ollama_read_model(an_exchange *x, const char **out) {
    static const char tag[] = ":latest";
    const char *name = "";
    AN_TRY(an_fields_text(x, x->json, "model", &name));
    if (!*name) AN_TRY(an_fields_text(x, x->json, "name", &name)); /* the older spelling; its program sends both */
    size_t length = strlen(name);
    if (length >= sizeof tag && strcmp(name + length - strlen(tag), tag) == 0) length -= strlen(tag);
    *out = an_arena_copy(&x->arena, name, length);
    return *out ? ANNEAL_OK : an_exchange_no_memory(x);
}

/* A duration as Go writes it, such as 1h30m. NAN if the text is not one. */
static double seconds_of(const char *text) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"h", 3600}, {"m", 60}, {"s", 1}, {"ms", 1e-3}, {"us", 1e-6}, {"ns", 1e-9}, {"", 1}};
    bool negative = *text == '-';
    if (negative) text++;
    double total = 0;
    do {
        char *end;
        double amount = strtod(text, &end);
        size_t length = strspn(end, "hmsun"), i = 0;
        while (i < AN_COUNT(units) && !an_text_is(end, length, units[i].name)) i++;
        if (end == text || end != text + strspn(text, "0123456789.") || i == AN_COUNT(units)) return NAN;
        total += amount * units[i].seconds;
        text = end + length;
    } while (*text);
    return negative ? -total : total;
}

static an_code read_keep_alive(an_chat_exchange *chat) {
    const json_t *value = an_json_given(chat->x->json, "keep_alive");
    if (!value) return ANNEAL_OK;
    double seconds = NAN;
    if (json_is_string(value)) seconds = seconds_of(json_string_value(value));
    if (json_is_number(value)) seconds = json_number_value(value);
    if (isnan(seconds))
        return an_malformed(&chat->x->call, "keep_alive", "expected seconds, or a duration such as \"5m\"");
    chat->order.keep_s = seconds < 0 ? INFINITY : seconds;
    return ANNEAL_OK;
}

static an_code read_options(an_chat_exchange *chat, const json_t *options) {
    an_exchange *x = chat->x;
    int64_t context = 0, window = -1;
    if (options && !json_is_object(options)) return an_refuse(&x->call, AN_MALFORMED, "expected an object");
    AN_TRY(an_chat_refuse(x, options, REFUSED_OPTIONS));
    AN_TRY(an_chat_refuse(x, options, an_chat_foreign_options));
    AN_TRY(an_chat_read_sampling(chat, options));
    AN_TRY(an_chat_read_stops(chat, options, "stop"));
    AN_TRY(an_chat_read_max_tokens(chat, options, "num_predict"));
    AN_TRY(an_fields_whole(x, options, "num_ctx", 0, INT32_MAX, &context));
    AN_TRY(an_fields_whole(x, options, "repeat_last_n", -1, INT32_MAX, &window));
    chat->order.context = (int32_t)context;
    if (window == 0) chat->request.repetition_penalty = 1;
    if (window > 0 && chat->request.repetition_penalty != 1 && !isnan(chat->request.repetition_penalty))
        return an_malformed(&x->call, "repeat_last_n",
                            "this option is not supported, except as -1 or 0: the penalty covers the whole text");
    return ANNEAL_OK;
}

static an_code read_switches(an_chat_exchange *chat) {
    an_exchange *x = chat->x;
    const json_t *format = an_json_given(x->json, "format"), *think = an_json_given(x->json, "think");
    if (think && !json_is_boolean(think) &&
        !(json_is_string(think) && an_is_among(json_string_value(think), "low medium high")))
        return an_malformed(&x->call, "think", "expected true, false, low, medium or high");
    chat->request.think = think && !json_is_false(think);
    chat->order.must_think = chat->request.think ? "think" : NULL;
    if (!format || an_json_is(format, "")) return ANNEAL_OK;
    if (json_is_object(format) || an_json_is(format, "json"))
        return an_chat_set_schema(chat, json_is_object(format) ? format : NULL);
    return an_malformed(&x->call, "format", "expected \"json\" or a JSON Schema");
}

/* Ollama's client leaves out a content that is empty, and templates need one. */
static an_code read_message(an_exchange *x, const json_t *message, size_t index, void *user) {
    (void)index;
    (void)user;
    AN_TRY(an_chat_refuse(x, message, (const an_chat_refusal[]){{.name = "images"}, {0}}));
    if (!json_is_object(message) || an_json_given(message, "content")) return ANNEAL_OK;
    return json_object_set_new((json_t *)message, "content", json_string("")) ? an_exchange_no_memory(x) : ANNEAL_OK;
}

static an_code read_common(an_chat_exchange *chat) {
    an_exchange *x = chat->x;
    AN_TRY(an_ollama_read_model(x, &chat->order.model));
    AN_TRY(an_chat_refuse(x, x->json, REFUSED));
    AN_TRY(an_in_field(&x->call, read_options(chat, an_json_given(x->json, "options")), "options"));
    AN_TRY(read_keep_alive(chat));
    AN_TRY(read_switches(chat));
    return an_chat_read_logprobs(chat);
}

an_code an_ollama_read_generate(an_chat_exchange *chat, bool *idle, an_http_slice *history) {
    an_exchange *x = chat->x;
    AN_TRY(read_common(chat));
    const char *prompt = "", *system = "";
    bool raw = false;
    AN_TRY(an_fields_text(x, x->json, "prompt", &prompt));
    AN_TRY(an_fields_text(x, x->json, "system", &system));
    AN_TRY(an_fields_flag(x, x->json, "raw", &raw));
    *idle = !*prompt;
    if (raw && *system) return an_malformed(&x->call, "system", "it needs the chat template, which raw leaves out");
    const json_t *context = an_json_given(x->json, "context");
    if (raw && json_array_size(context))
        return an_malformed(&x->call, "context", "it needs the chat template, which raw leaves out");
    chat->request.prompt = raw ? prompt : NULL;
    if (raw || *idle) return ANNEAL_OK;
    json_t *messages;
    an_code code = an_ollama_context_read(x, context, system, &messages);
    if (code != ANNEAL_OK) {
        json_decref(messages);
        return code;
    }
    messages = an_json_push(messages, json_pack("{s:s, s:s}", "role", "user", "content", prompt));
    AN_TRY(an_chat_conversation_set(chat, "messages", messages));
    return an_ollama_context_history(x, messages, history);
}

an_code an_ollama_read_chat(an_chat_exchange *chat, bool *idle) {
    an_exchange *x = chat->x;
    AN_TRY(read_common(chat));
    *idle = !json_array_size(json_object_get(x->json, "messages"));
    AN_TRY(an_fields_each(x, x->json, "messages", read_message, NULL));
    AN_TRY(
        an_chat_refuse(x, x->json, (const an_chat_refusal[]){{"context", .cure = "send the earlier messages"}, {0}}));
    AN_TRY(an_chat_conversation_copy(chat, (const char *const[]){"messages", "tools", NULL}));
    return an_chat_conversation_continue(chat);
}
