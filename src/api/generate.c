/* generate.c: the two calls that read a stream to its end. */
#include "api/arguments.h"
#include "api/stream.h"

/* One call of anneal_generate or anneal_chat. */
typedef struct {
    anneal_model *model;
    anneal_request request;
    an_cancel_watch watch;
    anneal_piece_fn on_piece;
    void *user;
} call;

static an_code answer(const call *asked, json_t *conversation, anneal_result **out, an_error *error) {
    anneal_stream *stream = NULL;
    AN_TRY(an_stream_start(asked->model, &asked->request, conversation, asked->watch, &stream, error));
    while (!stream->cut) {
        const anneal_piece *piece = anneal_stream_next(stream);
        if (!piece) break;
        if (!asked->on_piece) continue;
        bool goes_on = asked->on_piece(piece, asked->user);
        stream->cut = !goes_on || an_cancel_fired(asked->watch);
    }
    return anneal_stream_close(stream, out, error);
}

anneal_code anneal_generate(anneal_model *model, const anneal_request *request, anneal_piece_fn on_piece, void *user,
                            anneal_result **out, anneal_error *error) {
    if (out) *out = NULL;
    AN_REQUIRE(model, error);
    call asked = {.model = model, .watch = an_model_watch(model), .on_piece = on_piece, .user = user};
    AN_TRY(an_arguments_read_request(request, &asked.request, error));
    return answer(&asked, NULL, out, error);
}

/* Works on a copy of the conversation, which replaces it only if all goes well. Free `*out` even after a failure. */
static an_code take_turn(const call *asked, anneal_result **out, an_error *error) {
    anneal_model *model = asked->model;
    pthread_mutex_lock(&model->lock);
    json_t *messages = model->conversation ? json_deep_copy(model->conversation) : json_array();
    uint64_t conversation = model->conversations;
    pthread_mutex_unlock(&model->lock);
    if (!messages) return an_no_memory(error);

    an_code code = an_prompt_append_messages(messages, asked->request.messages, asked->request.message_count, error);
    if (code == ANNEAL_OK) code = answer(asked, messages, out, error);
    if (code == ANNEAL_OK)
        code = an_prompt_append_message(messages, "assistant", (*out)->text, (*out)->text_length, error);

    pthread_mutex_lock(&model->lock);
    if (code == ANNEAL_OK && conversation == model->conversations) {
        json_t *old = model->conversation;
        model->conversation = messages;
        messages = old;
    }
    pthread_mutex_unlock(&model->lock);
    json_decref(messages);
    return code;
}

anneal_code anneal_chat(anneal_model *model, const anneal_request *request, anneal_piece_fn on_piece, void *user,
                        anneal_result **out, anneal_error *error) {
    if (out) *out = NULL;
    AN_REQUIRE(model, error);
    call asked = {.model = model, .watch = an_model_watch(model), .on_piece = on_piece, .user = user};
    AN_TRY(an_arguments_read_request(request, &asked.request, error));
    if (!asked.request.messages) return an_fail(error, ANNEAL_INVALID, "anneal_chat takes only messages");
    /* This is checked before waiting for the turn. The caller may be a progress callback, and the thread whose turn it
     * is may be waiting for that very load. */
    if (!anneal_is_loaded(model)) return an_fail(error, ANNEAL_NOT_LOADED, "no model is loaded");
    if (!an_model_take_role(model, &model->chatting))
        return an_fail(error, ANNEAL_INVALID, "anneal_chat cannot be called from a callback of the turn before it");
    anneal_result *result = NULL;
    an_code code = take_turn(&asked, &result, error);
    an_model_leave_role(model, &model->chatting);
    if (code == ANNEAL_OK && out)
        *out = result;
    else
        anneal_result_free(result);
    return code;
}
