#include "server/chat/chat.h"

#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "server/caller.h"
#include "service/programs/reports.h"

enum { FILLED_AT_ONCE = 64 << 10 };

static void close_chat(an_exchange *x) {
    an_chat *chat = x->stream_state;
    an_generation_free(chat->generation);
    chat->generation = NULL;
    for (size_t i = 0; chat->choices && i < chat->order.count; i++) an_buffer_free(&chat->choices[i].logprobs.records);
    an_buffer_free(&chat->filling.outline);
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
    const char *salt = NULL;
    AN_TRY(an_get_text(x, x->json, "cache_salt", &salt));
    AN_TRY(an_salt_for_caller(x, salt, &chat->request.cache_salt));
    AN_TRY(an_refuse_options(x, x->json, an_foreign_options));
    chat->request.closed_schema = true; /* no protocol has a switch, and a small model fills an open object for ever */
    return an_new_name(&chat->id, AN_ERROR(&x->call));
}

an_code an_chat_make_choices(an_chat *chat, size_t count) {
    an_exchange *x = chat->x;
    if (chat->conversation && !(chat->request.chat_json = an_text_of_json(x, chat->conversation)))
        return an_exhausted(x);
    json_decref(chat->conversation);
    chat->conversation = NULL;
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

/* It begins with the reply's id, which no text in the reply can know. */
#define PLACEHOLDER "%s-logprobs-"

json_t *an_chat_logprobs(an_chat *chat, size_t choice, an_logprob_form form) {
    an_chat_choice *own = &chat->choices[choice];
    if (!chat->stream) return json_sprintf(PLACEHOLDER "%zu-%d", chat->id.text, choice, (int)form);
    an_logprob_cursor cursor = {.characters = own->characters};
    json_t *list = json_array();
    while (an_logprobs_remain(&own->logprobs, &cursor))
        list = an_json_push(list, an_logprobs_next(&own->logprobs, &cursor, form));
    own->characters = cursor.characters;
    return list;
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
    an_chat_choice *choice = &chat->choices[event->choice];
    if (event->result) choice->result = event->result;
    return !event->piece || an_logprobs_add(&choice->logprobs, event) ? ANNEAL_OK : an_exhausted(chat->x);
}

/* Copies the outline up to the next placeholder, and opens its list. */
static void copy_outline(an_chat *chat) {
    an_filling *f = &chat->filling;
    char start[sizeof chat->id.text + sizeof PLACEHOLDER];
    int length = snprintf(start, sizeof start, "\"" PLACEHOLDER, chat->id.text);
    char *from = f->outline.data + f->copied, *found = strstr(from, start), *end = f->outline.data + f->outline.length;
    an_buffer_add(&chat->x->reply, from, (size_t)((found ? found : end) - from));
    if (found) {
        f->list = &chat->choices[strtoul(found + length, &end, 10)].logprobs;
        f->form = (an_logprob_form)strtoul(end + 1, &end, 10);
        f->cursor = (an_logprob_cursor){0};
        end++;
        an_write_plain(chat->x, "[");
    }
    f->copied = (size_t)(end - f->outline.data);
}

static bool fill_outline(an_exchange *x) {
    an_filling *f = &((an_chat *)x->stream_state)->filling;
    while (f->copied < f->outline.length && x->reply.length < FILLED_AT_ONCE && !x->reply.failed) {
        if (!f->list) {
            copy_outline(x->stream_state);
        } else if (an_logprobs_remain(f->list, &f->cursor)) {
            if (f->cursor.at) an_write_plain(x, ",");
            an_write(x, an_logprobs_next(f->list, &f->cursor, f->form));
        } else {
            an_write_plain(x, "]");
            f->list = NULL;
        }
    }
    return f->copied < f->outline.length;
}

static an_code answer_whole(an_chat *chat) {
    an_exchange *x = chat->x;
    an_event event;
    do AN_TRY(next_event(chat, &event));
    while (event.piece || event.result);
    chat->codec->whole(chat);
    if (chat->request.logprobs < 0 || x->reply.failed) return ANNEAL_OK;
    an_generation_free(chat->generation);
    chat->generation = NULL;
    chat->filling.outline = x->reply;
    x->reply = (an_buffer){0};
    x->more = fill_outline(x) ? fill_outline : NULL;
    return ANNEAL_OK;
}

/* Says whether more will follow. */
static bool write_event(an_chat *chat, const an_event *event) {
    if (event->piece) chat->codec->piece(chat, event->choice, event->piece);
    if (event->result) chat->codec->result(chat, event->choice);
    chat->choices[event->choice].logprobs.records.length = 0;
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
    AN_TRY(an_call_reserve(&chat->x->call, chat->x->arena.bytes));
    AN_TRY(an_generation_start(&chat->x->call, &chat->order, &chat->generation));
    chat->view = an_generation_describe(chat->generation);
    chat->model = chat->view.model;
    return chat->stream ? begin_stream(chat) : answer_whole(chat);
}
