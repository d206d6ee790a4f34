#include "server/chat/answer.h"

#include <time.h>

#include "base/assert.h"
#include "base/clock.h"
#include "server/chat/cache_salt.h"
#include "server/chat/logprobs.h"
#include "server/chat/outline.h"
#include "server/chat/refusals.h"
#include "server/http/fields.h"
#include "server/http/json_body.h"
#include "server/http/reply.h"
#include "server/http/route.h"
#include "service/core/random_name.h"

static void close_chat(an_exchange *x) {
    an_chat_exchange *chat = x->stream_state;
    an_generation_free(chat->generation);
    chat->generation = NULL;
    for (size_t i = 0; i < chat->order.count; i++) an_buffer_free(&chat->choices[i].logprobs.records);
    an_buffer_free(&chat->outline.text);
    json_decref(chat->conversation);
    if (chat->codec->free_state) chat->codec->free_state(chat->codec_state);
    x->close = NULL;
}

an_code an_chat_exchange_open(an_exchange *x, const an_chat_codec *codec, bool streams_by_default,
                              an_chat_exchange **out) {
    AN_ASSERT(x->route->traits & AN_ROUTE_CHAT);
    an_chat_exchange *chat = an_arena_alloc(&x->arena, sizeof *chat);
    void *codec_state = an_arena_alloc(&x->arena, codec->state_size);
    if (!chat || !codec_state) return an_exchange_no_memory(x);
    *chat = (an_chat_exchange){.x = x,
                               .codec = codec,
                               .codec_state = codec_state,
                               .request = anneal_request_defaults(),
                               .order = {.keep_s = NAN},
                               .stream = streams_by_default,
                               .began = an_now(),
                               .created = time(NULL)};
    *out = chat;
    x->stream_state = chat;
    x->close = close_chat;
    AN_TRY(an_fields_text(x, x->json, "model", &chat->order.model));
    AN_TRY(an_fields_flag(x, x->json, "stream", &chat->stream));
    const char *salt = NULL;
    AN_TRY(an_fields_text(x, x->json, "cache_salt", &salt));
    AN_TRY(an_chat_cache_salt(x, salt, &chat->request.cache_salt));
    AN_TRY(an_chat_refuse(x, x->json, an_chat_foreign_options));
    /* No protocol has a switch for this, and a small model goes on adding to an open object for ever. */
    chat->request.closed_schema = true;
    return an_random_name_new(&chat->id, AN_ERROR(&x->call));
}

an_code an_chat_exchange_make_choices(an_chat_exchange *chat, size_t count) {
    an_exchange *x = chat->x;
    AN_ASSERT(!chat->choices);
    if (chat->conversation) {
        chat->request.chat_json = an_http_json_dump(x, chat->conversation);
        if (!chat->request.chat_json) return an_exchange_no_memory(x);
        json_decref(chat->conversation);
        chat->conversation = NULL;
    }
    chat->order.choices = an_arena_alloc(&x->arena, count * sizeof(anneal_request));
    chat->choices = an_arena_alloc(&x->arena, count * sizeof *chat->choices);
    if (!chat->order.choices || !chat->choices) return an_exchange_no_memory(x);
    chat->order.count = count;
    for (size_t i = 0; i < count; i++) {
        anneal_request *choice = &chat->order.choices[i];
        *choice = chat->request;
        if (choice->seed >= 0) choice->seed = (int64_t)(((uint64_t)choice->seed + i) & INT64_MAX);
    }
    return ANNEAL_OK;
}

/* ---- Answering ---- */

static an_code next_event(an_chat_exchange *chat, an_generation_event *event) {
    AN_TRY(an_generation_next(chat->generation, event));
    AN_ASSERT(event->choice < chat->order.count);
    an_chat_choice *choice = &chat->choices[event->choice];
    if (event->result) choice->result = event->result;
    if (event->piece && !an_logprobs_add(&choice->logprobs, event)) return an_exchange_no_memory(chat->x);
    return ANNEAL_OK;
}

static bool write_more_outline(an_exchange *x) { return an_chat_outline_write(x->stream_state); }

static an_code answer_whole(an_chat_exchange *chat) {
    an_exchange *x = chat->x;
    an_generation_event event;
    do {
        AN_TRY(next_event(chat, &event));
    } while (event.piece || event.result);
    chat->codec->whole(chat);
    if (chat->request.logprobs < 0 || x->reply.failed) return ANNEAL_OK;
    /* What was written is only an outline. The generation gives up its slots before the long reply is sent. */
    an_generation_free(chat->generation);
    chat->generation = NULL;
    chat->outline.text = x->reply;
    x->reply = (an_buffer){0};
    if (an_chat_outline_write(chat)) x->more = write_more_outline;
    return ANNEAL_OK;
}

/* Says whether more will follow. */
static bool write_event(an_chat_exchange *chat, const an_generation_event *event) {
    if (event->piece) chat->codec->piece(chat, event->choice, event->piece);
    if (event->result) chat->codec->result(chat, event->choice);
    chat->choices[event->choice].logprobs.records.length = 0;
    bool all_ended = true;
    for (size_t i = 0; i < chat->order.count; i++) all_ended &= chat->choices[i].result != NULL;
    if (all_ended && chat->codec->end) chat->codec->end(chat);
    return !all_ended;
}

static bool write_more(an_exchange *x) {
    an_generation_event event;
    if (next_event(x->stream_state, &event) == ANNEAL_OK) return write_event(x->stream_state, &event);
    x->protocol->write_stream_error(x);
    return false;
}

/* The head waits for the first token, so that whatever fails before then still has a status of its own. */
static an_code begin_stream(an_chat_exchange *chat) {
    an_exchange *x = chat->x;
    an_generation_event event;
    AN_TRY(next_event(chat, &event));
    AN_ASSERT(x->protocol->stream_type && x->protocol->write_stream_error);
    x->content_type = x->protocol->stream_type;
    an_http_add_header(x, "Cache-Control", "no-cache");
    an_http_add_header(x, "X-Accel-Buffering", "no");
    if (chat->codec->begin) chat->codec->begin(chat);
    if (write_event(chat, &event)) x->more = write_more;
    return ANNEAL_OK;
}

an_code an_chat_exchange_answer(an_chat_exchange *chat) {
    if (!chat->choices) AN_TRY(an_chat_exchange_make_choices(chat, 1));
    chat->order.streams = chat->stream;
    AN_TRY(an_call_reserve(&chat->x->call, chat->x->arena.bytes));
    AN_TRY(an_generation_start(&chat->x->call, &chat->order, &chat->generation));
    chat->view = an_generation_describe(chat->generation);
    chat->model = chat->view.model;
    return chat->stream ? begin_stream(chat) : answer_whole(chat);
}
