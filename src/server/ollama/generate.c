#include "server/ollama/generate.h"

#include <time.h>

#include "base/clock.h"
#include "server/chat/answer.h"
#include "server/chat/logprobs.h"
#include "server/chat/parts.h"
#include "server/http/reply.h"
#include "server/ollama/context.h"
#include "server/ollama/request.h"

/* The codec's state. */
typedef struct {
    bool is_chat;
    an_http_slice history; /* what "context" is to hold before the reply; no bytes if the reply has none */
    an_buffer call;        /* the tool call being made: its name, a zero, and the arguments so far */
} state;

static void free_state(void *own) { an_buffer_free(&((state *)own)->call); }

/* A call is written only once it is whole. */
static void write_calls(an_chat_exchange *chat, const anneal_piece *parts) {
    an_exchange *x = chat->x;
    an_buffer *call = &((state *)chat->codec_state)->call;
    bool any_written = false;
    for (size_t i = 0; i < parts->tool_call_count; i++) {
        const anneal_tool_call *part = &parts->tool_calls[i];
        if (part->name) {
            call->length = 0;
            an_buffer_add(call, part->name, strlen(part->name) + 1);
        }
        an_buffer_add(call, part->arguments, part->arguments_length);
        x->reply.failed |= call->failed;
        if (!part->complete || call->failed) continue;
        an_http_write_text(x, any_written ? "," : ",\"tool_calls\":[");
        any_written = true;
        an_http_write_open(x, json_pack("{s:o}", "id", an_chat_tool_call_id(chat, "call", 0, part->index)));
        an_http_write_text(x, ",\"function\":");
        an_http_write_open(x, json_pack("{s:I, s:s}", "index", (json_int_t)part->index, "name", call->data));
        an_http_write_text(x, ",\"arguments\":");
        an_chat_write_arguments(x, call->data + strlen(call->data) + 1);
        an_http_write_text(x, "}}");
    }
    if (any_written) an_http_write_text(x, "]");
}

static void write_line(an_chat_exchange *chat, const anneal_piece *parts, json_t *fields) {
    an_exchange *x = chat->x;
    const state *own = chat->codec_state;
    const anneal_result *result = chat->choices->result;
    if (chat->request.logprobs >= 0 && chat->generation)
        fields = an_json_put(fields, "logprobs", an_chat_logprobs(chat, 0, AN_LOGPROBS_AS_ENTRIES));
    fields = an_json_put(fields, "model", json_string(chat->model));
    fields = an_json_put(fields, "created_at", an_chat_time_json((double)time(NULL)));
    if (own->is_chat) {
        an_http_write_open(x, fields);
        an_http_write_text(x, ",\"message\":");
        fields = json_pack("{s:s}", "role", "assistant");
    }
    fields = an_json_put(fields, own->is_chat ? "content" : "response", json_stringn(parts->text, parts->text_length));
    if (parts->reasoning_length)
        fields = an_json_put(fields, "thinking", json_stringn(parts->reasoning, parts->reasoning_length));
    an_http_write_open(x, fields);
    write_calls(chat, parts);
    if (result && own->history.bytes) {
        an_http_write_text(x, ",\"context\":");
        an_ollama_context_write(x, own->history, (an_http_slice){result->text, result->text_length});
    }
    an_http_write_text(x, own->is_chat ? "}}\n" : "}\n");
}

static json_int_t nanoseconds(double seconds) { return (json_int_t)(seconds * 1e9); }

static json_t *ending_json(const an_chat_exchange *chat) {
    const anneal_result *r = chat->choices->result;
    return an_chat_add_origin(chat, 0,
                              json_pack("{s:b, s:s, s:I, s:I, s:i, s:I, s:i, s:I}", "done", true, "done_reason",
                                        r->finish == ANNEAL_FINISH_LENGTH ? "length" : "stop", "total_duration",
                                        nanoseconds(an_now() - chat->began), "load_duration",
                                        nanoseconds(chat->view.load_s), "prompt_eval_count", r->prompt_tokens,
                                        "prompt_eval_duration", nanoseconds(r->prefill_s), "eval_count",
                                        r->completion_tokens, "eval_duration", nanoseconds(r->decode_s)));
}

static void write_whole(an_chat_exchange *chat) {
    anneal_piece parts = an_chat_whole_piece(chat->choices->result);
    write_line(chat, &parts, ending_json(chat));
}

static void write_piece(an_chat_exchange *chat, size_t choice, const anneal_piece *piece) {
    (void)choice;
    bool has_news = piece->text_length || piece->reasoning_length || piece->logprob_count;
    for (size_t i = 0; i < piece->tool_call_count; i++) has_news |= piece->tool_calls[i].complete;
    if (has_news)
        write_line(chat, piece, json_pack("{s:b}", "done", false));
    else
        write_calls(chat, piece);
}

static void write_result(an_chat_exchange *chat, size_t choice) {
    (void)choice;
    write_line(chat, &(anneal_piece){.text = ""}, ending_json(chat));
}

/* A request with no text loads the model, or with a keep_alive of 0 unloads it. */
static an_code answer_idle(an_chat_exchange *chat) {
    an_call *call = &chat->x->call;
    an_model_view view;
    bool unloads = chat->order.keep_s == 0;
    AN_TRY(unloads ? an_models_unload(call, chat->order.model, &view)
                   : an_models_load(call, chat->order.model, chat->order.keep_s, &view));
    AN_TRY(an_chat_exchange_make_choices(chat, 1));
    chat->model = view.name;
    write_line(chat, &(anneal_piece){.text = ""},
               json_pack("{s:b, s:s}", "done", true, "done_reason", unloads ? "unload" : "load"));
    chat->model = NULL;
    return ANNEAL_OK;
}

static const an_chat_codec CODEC = {
    .whole = write_whole,
    .piece = write_piece,
    .result = write_result,
    .state_size = sizeof(state),
    .free_state = free_state,
};

static an_code answer(an_exchange *x, bool is_chat) {
    an_chat_exchange *chat;
    AN_TRY(an_chat_exchange_open(x, &CODEC, true, &chat));
    state *own = chat->codec_state;
    own->is_chat = is_chat;
    bool idle = false;
    AN_TRY(is_chat ? an_ollama_read_chat(chat, &idle) : an_ollama_read_generate(chat, &idle, &own->history));
    return idle ? answer_idle(chat) : an_chat_exchange_answer(chat);
}

an_code an_ollama_chat(an_exchange *x) { return answer(x, true); }
an_code an_ollama_generate(an_exchange *x) { return answer(x, false); }
