#include "server/anthropic/messages.h"

#include "server/anthropic/request.h"
#include "server/chat/answer.h"
#include "server/chat/parts.h"
#include "server/http/reply.h"

static const char *stop_reason(const anneal_result *result) {
    if (result->finish == ANNEAL_FINISH_TOOL_CALLS) return "tool_use";
    if (result->finish == ANNEAL_FINISH_LENGTH) return "max_tokens";
    return result->stop ? "stop_sequence" : "end_turn";
}

/* All but the content. */
static json_t *message_json(const an_chat_exchange *chat, const anneal_result *result) {
    return json_pack("{s:s+, s:s, s:s, s:s, s:s?, s:s?, s:{s:i, s:i}}", "id", "msg_", chat->id.text, "type", "message",
                     "role", "assistant", "model", chat->model, "stop_reason", result ? stop_reason(result) : NULL,
                     "stop_sequence", result ? result->stop : NULL, "usage", "input_tokens", chat->view.prompt_tokens,
                     "output_tokens", result ? result->completion_tokens : 0);
}

/* The signature is empty, since there is nothing to verify it against. */
static json_t *thinking_json(const char *text, size_t length) {
    return json_pack("{s:s, s:s%, s:s}", "type", "thinking", "thinking", text, length, "signature", "");
}

static json_t *text_json(const char *text, size_t length) {
    return json_pack("{s:s, s:s%}", "type", "text", "text", text, length);
}

/* All but the input. */
static json_t *tool_use_json(const an_chat_exchange *chat, const anneal_tool_call *call) {
    return json_pack("{s:s, s:o, s:s}", "type", "tool_use", "id", an_chat_tool_call_id(chat, "toolu", 0, call->index),
                     "name", call->name);
}

/* A call that the budget cut short has no object to give, so it is left out. */
static void write_whole(an_chat_exchange *chat) {
    an_exchange *x = chat->x;
    const anneal_result *r = chat->choices->result;
    an_http_write_open(x, an_chat_add_origin(chat, 0, message_json(chat, r)));
    an_http_write_text(x, ",\"content\":[");
    if (r->reasoning_length) an_http_write_json(x, thinking_json(r->reasoning, r->reasoning_length));
    if (r->text_length) {
        an_http_write_comma(x);
        an_http_write_json(x, text_json(r->text, r->text_length));
    }
    for (size_t i = 0; i < r->tool_call_count; i++) {
        const anneal_tool_call *call = &r->tool_calls[i];
        if (!call->complete) break;
        an_http_write_comma(x);
        an_http_write_open(x, tool_use_json(chat, call));
        an_http_write_text(x, ",\"input\":");
        an_chat_write_arguments(x, call->arguments);
        an_http_write_text(x, "}");
    }
    an_http_write_text(x, "]}");
}

/* ---- Streams ---- */

typedef enum { NO_BLOCK, THINKING, TEXT, TOOL_USE } block_kind;

/* The codec's state. A stream is a series of numbered blocks, of which the last may be open. */
typedef struct {
    block_kind open;
    int count;
} blocks;

static void write_event(an_chat_exchange *chat, const char *type, json_t *fields) {
    an_http_write_event(chat->x, type, an_json_put(fields, "type", json_string(type)));
}

static void end_block(an_chat_exchange *chat) {
    blocks *b = chat->codec_state;
    if (b->open != NO_BLOCK) write_event(chat, "content_block_stop", json_pack("{s:i}", "index", b->count - 1));
    b->open = NO_BLOCK;
}

static void begin_block(an_chat_exchange *chat, block_kind kind, json_t *block) {
    blocks *b = chat->codec_state;
    end_block(chat);
    write_event(chat, "content_block_start", json_pack("{s:i, s:o}", "index", b->count, "content_block", block));
    b->open = kind;
    b->count++;
}

static void write_delta(an_chat_exchange *chat, const char *type, const char *field, const char *text, size_t length) {
    const blocks *b = chat->codec_state;
    if (!length) return;
    write_event(chat, "content_block_delta",
                json_pack("{s:i, s:{s:s, s:s%}}", "index", b->count - 1, "delta", "type", type, field, text, length));
}

static bool is_in(const an_chat_exchange *chat, block_kind kind) {
    return ((const blocks *)chat->codec_state)->open == kind;
}

static void write_beginning(an_chat_exchange *chat) {
    write_event(chat, "message_start",
                json_pack("{s:o}", "message", an_json_put(message_json(chat, NULL), "content", json_array())));
}

static void write_piece(an_chat_exchange *chat, size_t choice, const anneal_piece *piece) {
    (void)choice;
    if (piece->reasoning_length && !is_in(chat, THINKING)) begin_block(chat, THINKING, thinking_json("", 0));
    write_delta(chat, "thinking_delta", "thinking", piece->reasoning, piece->reasoning_length);
    if (piece->text_length && !is_in(chat, TEXT)) begin_block(chat, TEXT, text_json("", 0));
    write_delta(chat, "text_delta", "text", piece->text, piece->text_length);
    for (size_t i = 0; i < piece->tool_call_count; i++) {
        const anneal_tool_call *call = &piece->tool_calls[i];
        if (call->name) begin_block(chat, TOOL_USE, an_json_put(tool_use_json(chat, call), "input", json_object()));
        write_delta(chat, "input_json_delta", "partial_json", call->arguments, call->arguments_length);
    }
}

static void write_result(an_chat_exchange *chat, size_t choice) {
    const anneal_result *r = chat->choices[choice].result;
    end_block(chat);
    write_event(chat, "message_delta",
                an_chat_add_origin(chat, choice,
                                   json_pack("{s:{s:s, s:s?}, s:{s:i, s:i}}", "delta", "stop_reason", stop_reason(r),
                                             "stop_sequence", r->stop, "usage", "input_tokens", r->prompt_tokens,
                                             "output_tokens", r->completion_tokens)));
    write_event(chat, "message_stop", json_object());
}

static const an_chat_codec CODEC = {
    .whole = write_whole,
    .begin = write_beginning,
    .piece = write_piece,
    .result = write_result,
    .state_size = sizeof(blocks),
};

an_code an_anthropic_messages(an_exchange *x) {
    an_chat_exchange *chat;
    if (!an_json_given(x->json, "max_tokens")) return an_malformed(&x->call, "max_tokens", "it is missing");
    AN_TRY(an_chat_exchange_open(x, &CODEC, false, &chat));
    AN_TRY(an_anthropic_read_request(chat));
    return an_chat_exchange_answer(chat);
}

an_code an_anthropic_count_tokens(an_exchange *x) {
    an_chat_exchange *chat;
    size_t count;
    AN_TRY(an_chat_exchange_open(x, &CODEC, false, &chat));
    AN_TRY(an_anthropic_read_request(chat));
    AN_TRY(an_generation_count_tokens(&x->call, &chat->order, &count));
    return an_http_write_json(x, json_pack("{s:I}", "input_tokens", (json_int_t)count));
}
