#include "server/chat/chat.h"

#include <time.h>
#include <utf8proc.h>

#include "base/clock.h"
#include "service/reports.h"

enum { LOGPROB_BYTES = 1024 }; /* about what an entry takes as a value */

static void close_chat(an_exchange *x) {
    an_chat *chat = x->stream_state;
    an_generation_free(chat->generation);
    chat->generation = NULL;
    for (size_t i = 0; chat->choices && i < chat->order.count; i++) json_decref(chat->choices[i].logprobs);
    json_decref(chat->conversation);
    an_buffer_free(&chat->call);
    x->close = NULL;
}

an_code an_chat_open(an_exchange *x, const an_codec *codec, bool streams_by_default, an_chat **out) {
    an_chat *chat = *out = an_arena_alloc(&x->arena, sizeof *chat);
    if (!chat) return an_exhausted(x);
    *chat = (an_chat){x,
                      codec,
                      anneal_request_defaults(),
                      {.keep_s = NAN},
                      .stream = streams_by_default,
                      .began = an_now(),
                      .created = time(NULL)};
    x->stream_state = chat;
    x->close = close_chat;
    AN_TRY(an_get_text(x, x->json, "model", &chat->order.model));
    AN_TRY(an_get_flag(x, x->json, "stream", &chat->stream));
    return an_new_name(&chat->id, AN_ERROR(&x->call));
}

an_code an_chat_make_choices(an_chat *chat, size_t count) {
    an_exchange *x = chat->x;
    if (chat->conversation && !(chat->request.chat_json = an_text_of_json(x, chat->conversation)))
        return an_exhausted(x);
    chat->order.choices = an_arena_alloc(&x->arena, count * sizeof(anneal_request));
    chat->choices = an_arena_alloc(&x->arena, count * sizeof *chat->choices);
    if (!chat->order.choices || !chat->choices) return an_exhausted(x);
    for (; chat->order.count < count; chat->order.count++) {
        anneal_request *choice = &chat->order.choices[chat->order.count];
        *choice = chat->request;
        if (choice->seed >= 0) choice->seed = (int64_t)(((uint64_t)choice->seed + chat->order.count) & INT64_MAX);
    }
    return ANNEAL_OK;
}

/* ---- What the codecs share ---- */

/* Part of a character shows as U+FFFD; "bytes" has the truth. */
static json_t *spelling_json(const an_spelling *spelling) {
    an_buffer text = {0};
    an_buffer_add(&text, "", 0);
    for (size_t at = 0; at < spelling->length;) {
        utf8proc_ssize_t used = utf8proc_iterate((const uint8_t *)spelling->bytes + at,
                                                 (utf8proc_ssize_t)(spelling->length - at), &(int32_t){0});
        an_buffer_add(&text, used > 0 ? spelling->bytes + at : "\xEF\xBF\xBD", used > 0 ? (size_t)used : 3);
        at += used > 0 ? (size_t)used : 1;
    }
    json_t *string = text.failed ? NULL : json_stringn(text.data, text.length);
    an_buffer_free(&text);
    return string;
}

static json_t *logprob_json(const an_event *event, size_t index) {
    const an_spelling *spelling = &event->spellings[index];
    json_t *bytes = json_array();
    for (size_t i = 0; i < spelling->length; i++)
        bytes = an_json_push(bytes, json_integer((uint8_t)spelling->bytes[i]));
    return json_pack("{s:o, s:f, s:o}", "token", spelling_json(spelling), "logprob",
                     fmax(event->piece->logprobs[index].logprob, -9999), "bytes", bytes);
}

static an_code gather_logprobs(an_chat *chat, const an_event *event) {
    json_t *top = json_array(), **all = &chat->choices[event->choice].logprobs;
    for (size_t i = 1; i < event->piece->logprob_count; i++) top = an_json_push(top, logprob_json(event, i));
    *all = an_json_push(*all ? *all : json_array(), an_json_put(logprob_json(event, 0), "top_logprobs", top));
    if (!*all) return an_exhausted(chat->x);
    return chat->stream ? ANNEAL_OK : an_charge(chat->x, event->piece->logprob_count * LOGPROB_BYTES);
}

json_t *an_chat_take_logprobs(an_chat *chat, size_t choice) {
    json_t *all = chat->choices[choice].logprobs;
    chat->choices[choice].logprobs = NULL;
    if (chat->request.logprobs < 0 || all) return all;
    chat->x->reply.failed |= !(all = json_array());
    return all;
}

json_t *an_chat_add_origin(const an_chat *chat, size_t choice, json_t *object) {
    return an_add_origin(object, chat->choices[choice].result, chat->view.load_s);
}

json_t *an_call_id(const an_chat *chat, const char *prefix, size_t choice, size_t index) {
    return json_sprintf("%s_%.24s_%zu_%zu", prefix, chat->id.text, choice, index);
}

/* In JSON these two can stand only between values. */
void an_write_arguments(an_exchange *x, const char *arguments) {
    for (size_t length; *(arguments += strspn(arguments, "\n\t")); arguments += length)
        an_buffer_add(&x->reply, arguments, length = strcspn(arguments, "\n\t"));
}

/* ---- Answering ---- */

static an_code next_event(an_chat *chat, an_event *event) {
    AN_TRY(an_generation_next(chat->generation, event));
    if (event->result) chat->choices[event->choice].result = event->result;
    return event->piece && event->piece->logprob_count ? gather_logprobs(chat, event) : ANNEAL_OK;
}

static an_code answer_whole(an_chat *chat) {
    an_event event;
    do AN_TRY(next_event(chat, &event));
    while (event.piece || event.result);
    chat->codec->whole(chat);
    return ANNEAL_OK;
}

/* Says whether more will follow. */
static bool write_event(an_chat *chat, const an_event *event) {
    if (event->piece) chat->codec->piece(chat, event->choice, event->piece);
    if (event->result) chat->codec->result(chat, event->choice);
    bool all_ended = true;
    for (size_t i = 0; i < chat->order.count; i++) all_ended &= chat->choices[i].result != NULL;
    if (all_ended && chat->codec->end) chat->codec->end(chat);
    return !all_ended;
}

static bool write_more(an_exchange *x) {
    an_event event;
    if (next_event(x->stream_state, &event) == ANNEAL_OK) return write_event(x->stream_state, &event);
    an_write_late_failure(x);
    return false;
}

/* The head waits for the first token, so that whatever fails before then still has a status of its own. */
static an_code begin_stream(an_chat *chat) {
    an_exchange *x = chat->x;
    an_event event;
    AN_TRY(next_event(chat, &event));
    x->content_type = chat->codec->stream_type;
    an_add_header(x, "Cache-Control", "no-cache");
    an_add_header(x, "X-Accel-Buffering", "no");
    if (chat->codec->begin) chat->codec->begin(chat);
    x->more = write_event(chat, &event) ? write_more : NULL;
    return ANNEAL_OK;
}

an_code an_chat_answer(an_chat *chat) {
    if (!chat->choices) AN_TRY(an_chat_make_choices(chat, 1));
    chat->order.streams = chat->stream;
    AN_TRY(an_generation_start(&chat->x->call, &chat->order, &chat->generation));
    chat->view = an_generation_describe(chat->generation);
    chat->model = chat->view.model;
    return chat->stream ? begin_stream(chat) : answer_whole(chat);
}
