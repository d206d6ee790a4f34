/* ollama.c: /api/chat and /api/generate, going out. A call is written only once it is whole. */
#include <time.h>

#include "base/clock.h"
#include "server/chat/chat.h"
#include "server/chat/ollama_context.h"

static bool is_chat(const an_chat *chat) { return strcmp(chat->x->route->path, "/api/chat") == 0; }

/* `chat->call` holds the name, a zero, and the arguments so far. */
static void write_calls(an_chat *chat, const anneal_piece *parts) {
    an_exchange *x = chat->x;
    size_t written = 0;
    for (size_t i = 0; i < parts->tool_call_count; i++) {
        const anneal_tool_call *part = &parts->tool_calls[i];
        if (part->name) chat->call.length = 0, an_buffer_add(&chat->call, part->name, strlen(part->name) + 1);
        an_buffer_add(&chat->call, part->arguments, part->arguments_length);
        x->reply.failed |= chat->call.failed;
        if (!part->complete || chat->call.failed) continue;
        an_write_plain(x, written++ ? "," : ",\"tool_calls\":[");
        an_write_open(x, json_pack("{s:o}", "id", an_call_id(chat, "call", 0, part->index)));
        an_write_plain(x, ",\"function\":");
        an_write_open(x, json_pack("{s:I, s:s}", "index", (json_int_t)part->index, "name", chat->call.data));
        an_write_plain(x, ",\"arguments\":");
        an_write_arguments(x, chat->call.data + strlen(chat->call.data) + 1);
        an_write_plain(x, "}}");
    }
    if (written) an_write_plain(x, "]");
}

static void write_line(an_chat *chat, const anneal_piece *parts, json_t *fields) {
    an_exchange *x = chat->x;
    const anneal_result *result = chat->choices->result;
    if (chat->request.logprobs >= 0 && chat->generation)
        fields = an_json_put(fields, "logprobs", an_chat_logprobs(chat, 0, AN_AS_ENTRIES));
    fields = an_json_put(an_json_put(fields, "model", json_string(chat->model)), "created_at",
                         an_time_json((double)time(NULL)));
    if (is_chat(chat)) {
        an_write_open(x, fields);
        an_write_plain(x, ",\"message\":");
        fields = json_pack("{s:s}", "role", "assistant");
    }
    fields = an_json_put(fields, is_chat(chat) ? "content" : "response", json_stringn(parts->text, parts->text_length));
    if (parts->reasoning_length)
        fields = an_json_put(fields, "thinking", json_stringn(parts->reasoning, parts->reasoning_length));
    an_write_open(x, fields);
    write_calls(chat, parts);
    if (result && chat->history.bytes) {
        an_write_plain(x, ",\"context\":");
        an_write_context(x, chat->history, (an_span){result->text, result->text_length});
    }
    an_write_plain(x, is_chat(chat) ? "}}\n" : "}\n");
}

static json_int_t nanoseconds(double seconds) { return (json_int_t)(seconds * 1e9); }

static json_t *ending_json(const an_chat *chat) {
    const anneal_result *r = chat->choices->result;
    return an_chat_add_origin(chat, 0,
                              json_pack("{s:b, s:s, s:I, s:I, s:i, s:I, s:i, s:I}", "done", true, "done_reason",
                                        r->finish == ANNEAL_FINISH_LENGTH ? "length" : "stop", "total_duration",
                                        nanoseconds(an_now() - chat->began), "load_duration",
                                        nanoseconds(chat->view.load_s), "prompt_eval_count", r->prompt_tokens,
                                        "prompt_eval_duration", nanoseconds(r->prefill_s), "eval_count",
                                        r->completion_tokens, "eval_duration", nanoseconds(r->decode_s)));
}

static void write_whole(an_chat *chat) {
    anneal_piece parts = an_whole_piece(chat->choices->result);
    write_line(chat, &parts, ending_json(chat));
}

static void write_piece(an_chat *chat, size_t choice, const anneal_piece *piece) {
    (void)choice;
    bool has_news = piece->text_length || piece->reasoning_length || piece->logprob_count;
    for (size_t i = 0; i < piece->tool_call_count; i++) has_news |= piece->tool_calls[i].complete;
    if (has_news)
        write_line(chat, piece, json_pack("{s:b}", "done", false));
    else
        write_calls(chat, piece);
}

static void write_result(an_chat *chat, size_t choice) {
    (void)choice;
    write_line(chat, &(anneal_piece){.text = ""}, ending_json(chat));
}

/* A request with no text loads the model, or with a keep_alive of 0 unloads it. */
static an_code answer_idle(an_chat *chat) {
    an_call *call = &chat->x->call;
    an_model_view view;
    bool unloads = chat->order.keep_s == 0;
    AN_TRY(unloads ? an_unload_model(call, chat->order.model, &view)
                   : an_load_model(call, chat->order.model, chat->order.keep_s, &view));
    AN_TRY(an_chat_make_choices(chat, 1));
    chat->model = view.name;
    write_line(chat, &(anneal_piece){.text = ""},
               json_pack("{s:b, s:s}", "done", true, "done_reason", unloads ? "unload" : "load"));
    chat->model = NULL;
    return ANNEAL_OK;
}

an_code an_post_ollama(an_exchange *x) {
    static const an_codec codec = {write_whole, "application/x-ndjson", NULL, write_piece, write_result, NULL};
    an_chat *chat;
    bool idle = false;
    AN_TRY(an_chat_open(x, &codec, true, &chat));
    AN_TRY(an_read_ollama(chat, is_chat(chat), &idle));
    return idle ? answer_idle(chat) : an_chat_answer(chat);
}
