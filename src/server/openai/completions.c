#include "server/openai/completions.h"

#include "server/chat/answer.h"
#include "server/chat/logprobs.h"
#include "server/chat/parts.h"
#include "server/http/reply.h"
#include "server/openai/request.h"

static bool is_chat(const an_chat_exchange *chat) { return chat->request.chat_json != NULL; }

static const an_openai_options *options_of(const an_chat_exchange *chat) { return chat->codec_state; }

/* The text that goes before a choice's reply, or NULL. */
static const char *echo_of(const an_chat_exchange *chat, size_t choice) {
    return options_of(chat)->echo ? chat->order.choices[choice].prompt : NULL;
}

static const char *object_name(const an_chat_exchange *chat) {
    if (!is_chat(chat)) return "text_completion";
    return chat->stream ? "chat.completion.chunk" : "chat.completion";
}

static json_t *envelope(const an_chat_exchange *chat, json_t *choices) {
    json_t *all =
        json_pack("{s:s+, s:s, s:I, s:s, s:o}", "id", is_chat(chat) ? "chatcmpl-" : "cmpl-", chat->id.text, "object",
                  object_name(chat), "created", chat->created, "model", chat->model, "choices", choices);
    return chat->stream && options_of(chat)->with_usage ? an_json_put(all, "usage", json_null()) : all;
}

/* The choices of one prompt count it once. */
static json_t *usage_json(const an_chat_exchange *chat) {
    int prompt = 0, cached = 0, completion = 0, reasoning = 0;
    for (size_t i = 0; i < chat->order.count; i++) {
        const anneal_result *r = chat->choices[i].result;
        if (i % options_of(chat)->per_prompt == 0) {
            prompt += r->prompt_tokens;
            cached += r->cached_tokens;
        }
        completion += r->completion_tokens;
        reasoning += r->reasoning_tokens;
    }
    return json_pack("{s:i, s:i, s:i, s:{s:i}, s:{s:i}}", "prompt_tokens", prompt, "completion_tokens", completion,
                     "total_tokens", prompt + completion, "prompt_tokens_details", "cached_tokens", cached,
                     "completion_tokens_details", "reasoning_tokens", reasoning);
}

/* ---- Choices ---- */

/* The older route gives a list for each field. */
static json_t *logprobs_json(an_chat_exchange *chat, size_t choice) {
    if (chat->request.logprobs < 0) return json_null();
    if (is_chat(chat)) return json_pack("{s:o}", "content", an_chat_logprobs(chat, choice, AN_LOGPROBS_AS_ENTRIES));
    json_t *columns = an_json_put(json_object(), "tokens", an_chat_logprobs(chat, choice, AN_LOGPROBS_AS_TOKENS));
    columns = an_json_put(columns, "token_logprobs", an_chat_logprobs(chat, choice, AN_LOGPROBS_AS_VALUES));
    columns = an_json_put(columns, "top_logprobs", an_chat_logprobs(chat, choice, AN_LOGPROBS_AS_TOPS));
    return an_json_put(columns, "text_offset", an_chat_logprobs(chat, choice, AN_LOGPROBS_AS_OFFSETS));
}

static const char *content_name(const an_chat_exchange *chat) {
    if (!is_chat(chat)) return "text";
    return chat->stream ? "delta" : "message";
}

static json_t *choice_json(an_chat_exchange *chat, size_t index, json_t *content) {
    const anneal_result *result = chat->choices[index].result;
    return json_pack("{s:I, s:o, s:o, s:s?}", "index", (json_int_t)index, content_name(chat), content, "logprobs",
                     logprobs_json(chat, index), "finish_reason", result ? anneal_finish_name(result->finish) : NULL);
}

/* Clients join the strings of a call's parts, so its id and name go only in the first. */
static json_t *calls_json(const an_chat_exchange *chat, size_t choice, const anneal_tool_call *calls, size_t count) {
    json_t *list = json_array();
    for (const anneal_tool_call *call = calls; call < calls + count; call++) {
        json_t *item = json_object();
        if (call->name) {
            item = an_json_put(item, "id", an_chat_tool_call_id(chat, "call", choice, call->index));
            item = an_json_put(item, "type", json_string("function"));
        }
        if (chat->stream) item = an_json_put(item, "index", json_integer((json_int_t)call->index));
        item =
            an_json_put(item, "function", json_pack("{s:s*, s:s}", "name", call->name, "arguments", call->arguments));
        list = an_json_push(list, item);
    }
    return list;
}

/* Some clients read the reasoning under one name, and some under the other. */
static json_t *add_parts(const an_chat_exchange *chat, size_t choice, json_t *message, const anneal_piece *parts) {
    if (parts->text_length) message = an_json_put(message, "content", json_stringn(parts->text, parts->text_length));
    if (parts->reasoning_length) {
        message = an_json_put(message, "reasoning_content", json_stringn(parts->reasoning, parts->reasoning_length));
        message = an_json_put(message, "reasoning", json_stringn(parts->reasoning, parts->reasoning_length));
    }
    if (!parts->tool_call_count) return message;
    return an_json_put(message, "tool_calls", calls_json(chat, choice, parts->tool_calls, parts->tool_call_count));
}

static json_t *whole_content(const an_chat_exchange *chat, size_t choice) {
    const anneal_result *r = chat->choices[choice].result;
    const char *echo = echo_of(chat, choice);
    if (!is_chat(chat)) return json_pack("s+%", echo ? echo : "", r->text, r->text_length);
    anneal_piece parts = an_chat_whole_piece(r);
    return add_parts(chat, choice,
                     json_pack("{s:s, s:s?}", "role", "assistant", "content", r->tool_call_count ? NULL : ""), &parts);
}

static void write_whole(an_chat_exchange *chat) {
    json_t *choices = json_array();
    for (size_t i = 0; i < chat->order.count; i++)
        choices = an_json_push(choices, choice_json(chat, i, whole_content(chat, i)));
    json_t *all = an_json_put(envelope(chat, choices), "usage", usage_json(chat));
    an_http_write_json(chat->x, an_chat_add_origin(chat, chat->order.count - 1, all));
}

/* ---- Streams ---- */

static json_t *chunk_json(an_chat_exchange *chat, size_t choice, json_t *content) {
    return envelope(chat, an_json_push(json_array(), choice_json(chat, choice, content)));
}

static void write_beginning(an_chat_exchange *chat) {
    for (size_t i = 0; i < chat->order.count; i++) {
        const char *echo = echo_of(chat, i);
        if (!is_chat(chat) && !echo) continue;
        json_t *content = echo ? json_string(echo) : json_pack("{s:s, s:s}", "role", "assistant", "content", "");
        an_http_write_event(chat->x, NULL,
                            envelope(chat, json_pack("[{s:I, s:o, s:n, s:n}]", "index", (json_int_t)i,
                                                     content_name(chat), content, "logprobs", "finish_reason")));
    }
}

static void write_piece(an_chat_exchange *chat, size_t choice, const anneal_piece *piece) {
    if (!piece->text_length && !piece->reasoning_length && !piece->tool_call_count && !piece->logprob_count) return;
    json_t *content =
        is_chat(chat) ? add_parts(chat, choice, json_object(), piece) : json_stringn(piece->text, piece->text_length);
    an_http_write_event(chat->x, NULL, chunk_json(chat, choice, content));
}

static void write_result(an_chat_exchange *chat, size_t choice) {
    json_t *chunk = chunk_json(chat, choice, is_chat(chat) ? json_object() : json_string(""));
    an_http_write_event(chat->x, NULL, an_chat_add_origin(chat, choice, chunk));
}

static void write_end(an_chat_exchange *chat) {
    if (options_of(chat)->with_usage)
        an_http_write_event(chat->x, NULL, an_json_put(envelope(chat, json_array()), "usage", usage_json(chat)));
    an_http_write_text(chat->x, "data: [DONE]\n\n");
}

static const an_chat_codec CODEC = {
    .whole = write_whole,
    .begin = write_beginning,
    .piece = write_piece,
    .result = write_result,
    .end = write_end,
    .state_size = sizeof(an_openai_options),
};

static an_code answer(an_exchange *x, an_code (*read)(an_chat_exchange *, an_openai_options *)) {
    an_chat_exchange *chat;
    AN_TRY(an_chat_exchange_open(x, &CODEC, false, &chat));
    AN_TRY(read(chat, chat->codec_state));
    return an_chat_exchange_answer(chat);
}

an_code an_openai_chat_completion(an_exchange *x) { return answer(x, an_openai_read_chat); }
an_code an_openai_completion(an_exchange *x) { return answer(x, an_openai_read_completion); }
