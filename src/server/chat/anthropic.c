/* anthropic.c: /v1/messages, going out. A thinking block's signature is empty: there is nothing to verify it against.
 */
#include "server/chat/chat.h"

static const char *stop_reason(const anneal_result *result) {
    if (result->finish == ANNEAL_FINISH_TOOL_CALLS) return "tool_use";
    if (result->finish == ANNEAL_FINISH_LENGTH) return "max_tokens";
    return result->stop ? "stop_sequence" : "end_turn";
}

/* All but the content. */
static json_t *message_json(const an_chat *chat, const anneal_result *result) {
    return json_pack("{s:s+, s:s, s:s, s:s, s:s?, s:s?, s:{s:i, s:i}}", "id", "msg_", chat->id.text, "type", "message",
                     "role", "assistant", "model", chat->model, "stop_reason", result ? stop_reason(result) : NULL,
                     "stop_sequence", result ? result->stop : NULL, "usage", "input_tokens", chat->view.prompt_tokens,
                     "output_tokens", result ? result->completion_tokens : 0);
}

static json_t *thinking_json(const char *text, size_t length) {
    return json_pack("{s:s, s:s%, s:s}", "type", "thinking", "thinking", text, length, "signature", "");
}

static json_t *text_json(const char *text, size_t length) {
    return json_pack("{s:s, s:s%}", "type", "text", "text", text, length);
}

/* All but the input. */
static json_t *tool_use_json(const an_chat *chat, const anneal_tool_call *call) {
    return json_pack("{s:s, s:o, s:s}", "type", "tool_use", "id", an_call_id(chat, "toolu", 0, call->index), "name",
                     call->name);
}

/* A call that the budget cut short has no object to give, so it is left out. */
static void write_whole(an_chat *chat) {
    an_exchange *x = chat->x;
    const anneal_result *r = chat->choices->result;
    an_write_open(x, an_chat_add_origin(chat, 0, message_json(chat, r)));
    an_write_plain(x, ",\"content\":[");
    if (r->reasoning_length) an_write(x, thinking_json(r->reasoning, r->reasoning_length));
    if (r->text_length) an_write_comma(x), an_write(x, text_json(r->text, r->text_length));
    for (const anneal_tool_call *call = r->tool_calls; call < r->tool_calls + r->tool_call_count && call->complete;
         call++) {
        an_write_comma(x);
        an_write_open(x, tool_use_json(chat, call));
        an_write_plain(x, ",\"input\":");
        an_write_arguments(x, call->arguments);
        an_write_plain(x, "}");
    }
    an_write_plain(x, "]}");
}

/* ---- Streams ---- */

static void write_event(an_chat *chat, const char *type, json_t *fields) {
    an_write_event(chat->x, type, an_json_put(fields, "type", json_string(type)));
}

static void end_block(an_chat *chat) {
    if (chat->block) write_event(chat, "content_block_stop", json_pack("{s:i}", "index", chat->block_count - 1));
    chat->block = NULL;
}

static void begin_block(an_chat *chat, const char *kind, json_t *block) {
    end_block(chat);
    chat->block = kind;
    write_event(chat, "content_block_start",
                json_pack("{s:i, s:o}", "index", chat->block_count++, "content_block", block));
}

static void write_delta(an_chat *chat, const char *type, const char *field, const char *text, size_t length) {
    if (length)
        write_event(chat, "content_block_delta",
                    json_pack("{s:i, s:{s:s, s:s%}}", "index", chat->block_count - 1, "delta", "type", type, field,
                              text, length));
}

static bool is_in(const an_chat *chat, const char *kind) { return chat->block && strcmp(chat->block, kind) == 0; }

static void write_beginning(an_chat *chat) {
    write_event(chat, "message_start",
                json_pack("{s:o}", "message", an_json_put(message_json(chat, NULL), "content", json_array())));
}

static void write_piece(an_chat *chat, size_t choice, const anneal_piece *piece) {
    (void)choice;
    if (piece->reasoning_length && !is_in(chat, "thinking")) begin_block(chat, "thinking", thinking_json("", 0));
    write_delta(chat, "thinking_delta", "thinking", piece->reasoning, piece->reasoning_length);
    if (piece->text_length && !is_in(chat, "text")) begin_block(chat, "text", text_json("", 0));
    write_delta(chat, "text_delta", "text", piece->text, piece->text_length);
    for (size_t i = 0; i < piece->tool_call_count; i++) {
        const anneal_tool_call *call = &piece->tool_calls[i];
        if (call->name) begin_block(chat, "tool_use", an_json_put(tool_use_json(chat, call), "input", json_object()));
        write_delta(chat, "input_json_delta", "partial_json", call->arguments, call->arguments_length);
    }
}

static void write_result(an_chat *chat, size_t choice) {
    const anneal_result *r = chat->choices[choice].result;
    end_block(chat);
    write_event(chat, "message_delta",
                an_chat_add_origin(chat, choice,
                                   json_pack("{s:{s:s, s:s?}, s:{s:i, s:i}}", "delta", "stop_reason", stop_reason(r),
                                             "stop_sequence", r->stop, "usage", "input_tokens", r->prompt_tokens,
                                             "output_tokens", r->completion_tokens)));
    write_event(chat, "message_stop", json_object());
}

static const an_codec CODEC = {write_whole, "text/event-stream", write_beginning, write_piece, write_result, NULL};

an_code an_post_messages(an_exchange *x) {
    an_chat *chat;
    if (!an_json_given(x->json, "max_tokens")) return an_malformed(&x->call, "max_tokens", "it is missing");
    AN_TRY(an_chat_open(x, &CODEC, false, &chat));
    AN_TRY(an_read_anthropic(chat));
    return an_chat_answer(chat);
}

an_code an_post_count_tokens(an_exchange *x) {
    an_chat *chat;
    size_t count;
    AN_TRY(an_chat_open(x, &CODEC, false, &chat));
    AN_TRY(an_read_anthropic(chat));
    AN_TRY(an_count_tokens(&x->call, &chat->order, &count));
    return an_write(x, json_pack("{s:I}", "input_tokens", (json_int_t)count));
}
