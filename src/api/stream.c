/* stream.c: from a request to a sequence in the engine, and from that to its pieces and its result. */
#include "api/stream.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "api/arguments.h"
#include "api/result.h"

/* ---- Sampling ---- */

/* Unlikely to repeat, and small enough to survive as a JSON number. The sampler scrambles it. */
static int64_t fresh_seed(const void *unique) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t bits = (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
    bits += ((uintptr_t)unique ^ (uint64_t)getpid() << 40) * 0x9E3779B97F4A7C15U;
    return (int64_t)(bits % (UINT64_C(1) << 53));
}

static float or_default(float value, float fallback) { return isnan(value) ? fallback : value; }

/* These settings mean nothing to a greedy model, so a request that gives one is asking it to sample. */
static float usual_temperature(const anneal_request *request, const an_sampling_defaults *defaults) {
    bool samples = request->do_sample || request->top_k >= 0 || !isnan(request->top_p) || !isnan(request->min_p);
    return samples && defaults->temperature == 0 ? 1 : defaults->temperature;
}

static an_sampler_settings sampling_of(const anneal_request *request, const an_sampling_defaults *defaults) {
    return (an_sampler_settings){
        .temperature = or_default(request->temperature, usual_temperature(request, defaults)),
        .top_k = request->top_k < 0 ? defaults->top_k : request->top_k,
        .top_p = or_default(request->top_p, defaults->top_p),
        .min_p = or_default(request->min_p, defaults->min_p),
        .repetition_penalty = or_default(request->repetition_penalty, defaults->repetition_penalty),
        .presence_penalty = or_default(request->presence_penalty, defaults->presence_penalty),
        .frequency_penalty = or_default(request->frequency_penalty, defaults->frequency_penalty),
        .logprobs = request->logprobs,
        .seed = request->seed < 0 ? fresh_seed(request) : request->seed};
}

/* ---- Opening ---- */

typedef struct {
    const anneal_request *request;
    json_t *conversation;
    an_stream_sibling sibling;
    an_meter meter;
    an_cancel_watch watch;
} opening;

static an_code make_generator(anneal_stream *stream, const opening *o, const an_tokens *prompt, an_error *error) {
    const anneal_request *request = o->request;
    const an_loaded_model *loaded = stream->loaded;
    const an_reply_rules *rules = stream->rules;
    size_t room = an_prompt_answer_room(request);
    an_generator_options options = {.folder = loaded->folder,
                                    .prompt = prompt->ids,
                                    .prompt_count = prompt->count,
                                    .budget = request->max_tokens ? room : (size_t)loaded->context - prompt->count,
                                    .room = room,
                                    .ignore_eos = request->ignore_eos,
                                    .no_draft = loaded->no_draft,
                                    .sampling = sampling_of(request, &loaded->folder->sampling),
                                    .biases = request->logit_bias,
                                    .bias_count = request->logit_bias_count,
                                    .reply = rules->reply,
                                    .grammar = rules->tree ? &rules->grammar.grammar : NULL,
                                    .tree = rules->tree,
                                    .most_thinking = (size_t)request->max_reasoning_tokens,
                                    .salt = request->cache_salt ? request->cache_salt : "",
                                    .watch = o->watch};
    AN_TRY(an_generator_new(&options, &stream->generator, error));
    stream->sequence = &stream->generator->sequence;
    stream->own_bytes += an_generator_bytes(stream->generator) + an_request_grammar_reply_bytes(&rules->grammar);
    return an_engine_measure(loaded->engine, stream->sequence, &stream->state_bytes, error);
}

static bool has_same_rules(const anneal_request *a, const anneal_request *b) {
    return a->messages == b->messages && a->message_count == b->message_count && a->chat_json == b->chat_json &&
           a->think == b->think && a->stop == b->stop && a->stop_count == b->stop_count &&
           a->json_schema == b->json_schema && a->closed_schema == b->closed_schema && a->ignore_eos == b->ignore_eos &&
           a->max_reasoning_tokens == b->max_reasoning_tokens;
}

static bool has_same_prompt(const anneal_request *a, const anneal_request *b) {
    return a->prompt == b->prompt && a->tokens == b->tokens && a->token_count == b->token_count &&
           a->max_tokens == b->max_tokens;
}

static an_code fill(anneal_stream *stream, const opening *o, an_error *error) {
    if (!stream->loaded->engine)
        return an_fail(error, ANNEAL_NOT_LOADED, "the model was loaded as text only, without weights");
    const anneal_stream *sibling = o->sibling.stream;
    if (sibling && sibling->loaded == stream->loaded && has_same_rules(o->request, o->sibling.request)) {
        stream->rules = an_rules_share(sibling->rules);
        if (has_same_prompt(o->request, o->sibling.request))
            return make_generator(stream, o, &sibling->sequence->tokens, error);
    }
    an_encoded_prompt prompt;
    an_code code = an_prompt_encode(stream->loaded, o->request, o->conversation, true, &prompt, error);
    if (code == ANNEAL_OK && !stream->rules) {
        code = an_rules_new(stream->loaded, o->request, &prompt, o->meter, &stream->rules, error);
        if (code == ANNEAL_OK) stream->own_bytes = an_rules_bytes(stream->rules);
    }
    if (code == ANNEAL_OK) code = make_generator(stream, o, &prompt.tokens, error);
    an_encoded_prompt_free(&prompt);
    return code;
}

static void release(anneal_stream *stream) {
    an_generator_free(stream->generator);
    an_rules_release(stream->rules);
    an_loaded_release(stream->loaded);
    free(stream);
}

static an_code open_stream(anneal_model *model, const opening *o, bool submit, anneal_stream **out, an_error *error) {
    anneal_stream *stream = calloc(1, sizeof *stream);
    if (!stream) return an_no_memory(error);
    an_code code = an_model_borrow(model, &stream->loaded, error);
    if (code == ANNEAL_OK) code = fill(stream, o, error);
    if (code == ANNEAL_OK && submit) code = an_stream_submit(stream, error);
    if (code == ANNEAL_OK)
        *out = stream;
    else
        release(stream);
    return code;
}

an_code an_stream_prepare(anneal_model *model, const anneal_request *request, an_stream_sibling sibling, an_meter meter,
                          anneal_stream **out, an_error *error) {
    anneal_request known;
    AN_TRY(an_arguments_read_request(request, &known, error));
    opening o = {.request = &known, .sibling = sibling, .meter = meter, .watch = an_model_watch(model)};
    return open_stream(model, &o, false, out, error);
}

an_code an_stream_submit(anneal_stream *stream, an_error *error) {
    AN_TRY(an_engine_submit(stream->loaded->engine, stream->sequence, error));
    stream->submitted = true;
    return ANNEAL_OK;
}

an_code an_stream_start(anneal_model *model, const anneal_request *request, json_t *conversation, an_cancel_watch watch,
                        anneal_stream **out, an_error *error) {
    opening o = {.request = request, .conversation = conversation, .watch = watch};
    return open_stream(model, &o, true, out, error);
}

anneal_code anneal_stream_open(anneal_model *model, const anneal_request *request, anneal_stream **out,
                               anneal_error *error) {
    AN_REQUIRE(out, error);
    *out = NULL;
    AN_REQUIRE(model, error);
    anneal_request known;
    AN_TRY(an_arguments_read_request(request, &known, error));
    return an_stream_start(model, &known, NULL, an_model_watch(model), out, error);
}

/* ---- Reading ---- */

int32_t anneal_stream_prompt_tokens(const anneal_stream *stream) {
    return stream ? (int32_t)stream->sequence->prompt_count : 0;
}

const anneal_piece *anneal_stream_next(anneal_stream *stream) {
    if (!stream || !an_engine_await(stream->loaded->engine, stream->sequence, stream->read)) return NULL;
    stream->current = stream->current ? stream->current->next : stream->generator->pieces.first;
    stream->read++;
    return &stream->current->piece;
}

void anneal_stream_cancel(anneal_stream *stream) {
    if (stream) atomic_store(&stream->sequence->cancelled, true);
}

anneal_code anneal_stream_close(anneal_stream *stream, anneal_result **out, anneal_error *error) {
    if (out) *out = NULL;
    if (!stream && !out) return ANNEAL_OK;
    AN_REQUIRE(stream, error);
    const an_sequence *sequence = stream->sequence;
    if (stream->submitted) an_engine_withdraw(stream->loaded->engine, stream->sequence);
    an_code code = stream->cut ? ANNEAL_OK : sequence->error.code;
    if (code != ANNEAL_OK)
        an_error_set(error, code, "%s", sequence->error.message);
    else if (out)
        code = an_result_new(stream->generator, stream->cut ? stream->read : SIZE_MAX, &stream->loaded->device, out,
                             error);
    release(stream);
    return code;
}
