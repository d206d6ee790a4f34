/* generate.c: streams, and the two calls that read one to its end. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "api/arguments.h"
#include "api/prompt.h"
#include "api/result.h"

struct anneal_stream {
    an_loaded *loaded;
    an_sequence *sequence;
    const an_piece *current;
    size_t read;
    bool cut; /* a callback cancelled, so the result ends at what has been read */
};

/* ---- Opening ---- */

/* Unlikely to repeat, and small enough to survive as a JSON number. The sampler scrambles it. */
static int64_t fresh_seed(const void *unique) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t bits = (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
    bits += ((uintptr_t)unique ^ (uint64_t)getpid() << 40) * 0x9E3779B97F4A7C15U;
    return (int64_t)(bits % (UINT64_C(1) << 53));
}

static float or_default(float value, float fallback) { return isnan(value) ? fallback : value; }

static an_sampling sampling_of(const anneal_request *request, const an_sampling_defaults *defaults) {
    return (an_sampling){.temperature = or_default(request->temperature, defaults->temperature),
                         .top_k = request->top_k < 0 ? defaults->top_k : request->top_k,
                         .top_p = or_default(request->top_p, defaults->top_p),
                         .min_p = or_default(request->min_p, defaults->min_p),
                         .repetition_penalty = or_default(request->repetition_penalty, defaults->repetition_penalty),
                         .presence_penalty = or_default(request->presence_penalty, defaults->presence_penalty),
                         .frequency_penalty = or_default(request->frequency_penalty, defaults->frequency_penalty),
                         .logprobs = request->logprobs,
                         .seed = request->seed < 0 ? fresh_seed(request) : request->seed};
}

/* Leaves the job as it is if the reply may be anything. */
static an_code constrain(an_loaded *loaded, const anneal_request *request, const an_encoded *prompt, an_job *job,
                         an_request_grammar *grammar, an_error *error) {
    an_grammar *g = &grammar->grammar;
    AN_TRY(an_grammar_read(grammar, request->json_schema, request->closed_schema, prompt->chat, loaded->abilities.tools,
                           error));
    if (g->may_be_text && !g->format && !(request->max_reasoning_tokens && prompt->reasoning)) return ANNEAL_OK;
    if (request->ignore_eos)
        return an_fail(error, ANNEAL_UNSUPPORTED,
                       "ignore_eos cannot go with a JSON Schema, tools or a bound on reasoning");
    g->in_reasoning = prompt->in_reasoning;
    g->may_think = prompt->reasoning && (prompt->think || g->may_be_text);
    job->reply.tools = g->format;
    job->grammar = grammar;
    job->most_thinking = (size_t)request->max_reasoning_tokens;
    return an_loaded_tree(loaded, &job->tree, error);
}

static an_code make_sequence(anneal_stream *stream, const anneal_request *request, const an_encoded *prompt,
                             an_watch watch, an_error *error) {
    an_loaded *loaded = stream->loaded;
    size_t room = an_answer_room(request);
    an_job job = {.folder = loaded->folder,
                  .prompt = prompt->tokens.ids,
                  .prompt_count = prompt->tokens.count,
                  .budget = request->max_tokens ? room : (size_t)loaded->context - prompt->tokens.count,
                  .room = room,
                  .ignore_eos = request->ignore_eos,
                  .no_draft = loaded->no_draft,
                  .sampling = sampling_of(request, &loaded->folder->sampling),
                  .biases = request->logit_bias,
                  .bias_count = request->logit_bias_count,
                  .reply = {request->stop, request->stop_count, prompt->reasoning, prompt->in_reasoning, NULL},
                  .watch = watch};
    an_request_grammar grammar = {0};
    an_code code = constrain(loaded, request, prompt, &job, &grammar, error);
    if (code == ANNEAL_OK) code = an_sequence_new(&job, &stream->sequence, error);
    an_request_grammar_free(&grammar);
    return code;
}

static an_code submit(anneal_stream *stream, const anneal_request *request, json_t *conversation, an_watch watch,
                      an_error *error) {
    const an_loaded *loaded = stream->loaded;
    if (!loaded->engine) return an_fail(error, ANNEAL_NOT_LOADED, "the model was loaded as text only, without weights");
    an_encoded prompt;
    an_code code = an_encode(loaded, request, conversation, true, &prompt, error);
    if (code == ANNEAL_OK) code = make_sequence(stream, request, &prompt, watch, error);
    an_encoded_free(&prompt);
    return code == ANNEAL_OK ? an_engine_submit(loaded->engine, stream->sequence, error) : code;
}

static void release(anneal_stream *stream) {
    an_sequence_free(stream->sequence);
    an_loaded_release(stream->loaded);
}

/* `request` has been read. The stream needs releasing only if this succeeds. */
static an_code start(anneal_stream *stream, anneal_model *model, const anneal_request *request, json_t *conversation,
                     an_watch watch, an_error *error) {
    *stream = (anneal_stream){0};
    AN_TRY(an_model_borrow(model, &stream->loaded, error));
    an_code code = submit(stream, request, conversation, watch, error);
    if (code != ANNEAL_OK) release(stream);
    return code;
}

static an_code finish(anneal_stream *stream, anneal_result **out, an_error *error) {
    const an_sequence *sequence = stream->sequence;
    an_engine_withdraw(stream->loaded->engine, stream->sequence);
    an_code code = stream->cut ? ANNEAL_OK : sequence->error.code;
    if (code != ANNEAL_OK)
        an_error_set(error, code, "%s", sequence->error.message);
    else if (out)
        code = an_result_new(sequence, stream->cut ? stream->read : SIZE_MAX, &stream->loaded->device, out, error);
    release(stream);
    return code;
}

/* ---- Streams ---- */

anneal_code anneal_stream_open(anneal_model *model, const anneal_request *request, anneal_stream **out,
                               anneal_error *error) {
    AN_REQUIRE(out, error);
    *out = NULL;
    AN_REQUIRE(model, error);
    anneal_request known;
    AN_TRY(an_read_request(request, &known, error));
    anneal_stream *stream = malloc(sizeof *stream);
    if (!stream) return an_no_memory(error);
    an_code code = start(stream, model, &known, NULL, an_model_watch(model), error);
    if (code == ANNEAL_OK)
        *out = stream;
    else
        free(stream);
    return code;
}

int32_t anneal_stream_prompt_tokens(const anneal_stream *stream) {
    return stream ? (int32_t)stream->sequence->prompt_count : 0;
}

const anneal_piece *anneal_stream_next(anneal_stream *stream) {
    if (!stream || !an_engine_await(stream->loaded->engine, stream->sequence, stream->read)) return NULL;
    stream->current = stream->read++ ? stream->current->next : stream->sequence->first;
    return &stream->current->piece;
}

void anneal_stream_cancel(anneal_stream *stream) {
    if (stream) atomic_store(&stream->sequence->cancelled, true);
}

anneal_code anneal_stream_close(anneal_stream *stream, anneal_result **out, anneal_error *error) {
    if (out) *out = NULL;
    if (!stream && !out) return ANNEAL_OK;
    AN_REQUIRE(stream, error);
    an_code code = finish(stream, out, error);
    free(stream);
    return code;
}

/* ---- Whole replies ---- */

/* One call of anneal_generate or anneal_chat. */
typedef struct {
    anneal_model *model;
    anneal_request request;
    an_watch watch;
    anneal_piece_fn on_piece;
    void *user;
} call;

static an_code answer(const call *asked, json_t *conversation, anneal_result **out, an_error *error) {
    anneal_stream stream;
    AN_TRY(start(&stream, asked->model, &asked->request, conversation, asked->watch, error));
    for (const anneal_piece *piece; !stream.cut && (piece = anneal_stream_next(&stream));)
        stream.cut = asked->on_piece && (!asked->on_piece(piece, asked->user) || an_watch_fired(asked->watch));
    return finish(&stream, out, error);
}

anneal_code anneal_generate(anneal_model *model, const anneal_request *request, anneal_piece_fn on_piece, void *user,
                            anneal_result **out, anneal_error *error) {
    if (out) *out = NULL;
    AN_REQUIRE(model, error);
    call asked = {.model = model, .watch = an_model_watch(model), .on_piece = on_piece, .user = user};
    AN_TRY(an_read_request(request, &asked.request, error));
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

    an_code code = an_append_messages(messages, asked->request.messages, asked->request.message_count, error);
    if (code == ANNEAL_OK) code = answer(asked, messages, out, error);
    if (code == ANNEAL_OK) code = an_append_message(messages, "assistant", (*out)->text, (*out)->text_length, error);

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
    AN_TRY(an_read_request(request, &asked.request, error));
    if (!asked.request.messages) return an_fail(error, ANNEAL_INVALID, "anneal_chat takes only messages");
    /* Before waiting: this may be a progress callback, and the speaker may be waiting for that load. */
    if (!anneal_is_loaded(model)) return an_fail(error, ANNEAL_NOT_LOADED, "no model is loaded");
    if (!an_role_take(model, &model->speaker))
        return an_fail(error, ANNEAL_INVALID, "anneal_chat cannot be called from a callback of the turn before it");
    anneal_result *result = NULL;
    an_code code = take_turn(&asked, &result, error);
    an_role_leave(model, &model->speaker);
    if (code == ANNEAL_OK && out)
        *out = result;
    else
        anneal_result_free(result);
    return code;
}
