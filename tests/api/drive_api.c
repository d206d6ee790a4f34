/* drive_api.c: anneal.h as lines of JSON, one call in and one answer out. client.py is the other end.
 *
 * A call is {"op": NAME, ...}, with the fields of its struct. "threads" runs lists of calls side by side. In a call
 * with a callback, the one numbered "at" runs the calls "inside", and returns false if "decline" is set. */
#include <jansson.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/load.h"
#include "base/memory.h"
#include "base/process.h"

static anneal_model *model;
static anneal_stream *streams[256];

static json_t *run_all(const json_t *calls);

/* ---- Reading calls ---- */

static const char *text(const json_t *call, const char *key) { return json_string_value(json_object_get(call, key)); }
static bool flag(const json_t *call, const char *key) { return json_is_true(json_object_get(call, key)); }

static json_int_t integer(const json_t *call, const char *key, json_int_t absent) {
    const json_t *value = json_object_get(call, key);
    return value ? json_integer_value(value) : absent;
}

static float real(const json_t *call, const char *key) {
    const json_t *value = json_object_get(call, key);
    return value ? (float)json_number_value(value) : NAN;
}

/* Room for the items of an array, or NULL if the call has none of that name. */
static void *items(const json_t *array, size_t size, size_t *count, an_arena *arena) {
    *count = json_array_size(array);
    return array ? an_arena_alloc(arena, (*count + 1) * size) : NULL;
}

static void read_arrays(const json_t *call, anneal_request *request, an_arena *arena) {
    const json_t *list = json_object_get(call, "messages");
    anneal_message *messages = items(list, sizeof *messages, &request->message_count, arena);
    for (size_t i = 0; messages && i < request->message_count; i++)
        messages[i] = (anneal_message){text(json_array_get(list, i), "role"), text(json_array_get(list, i), "content")};
    list = json_object_get(call, "tokens");
    int32_t *tokens = items(list, sizeof *tokens, &request->token_count, arena);
    for (size_t i = 0; tokens && i < request->token_count; i++)
        tokens[i] = (int32_t)json_integer_value(json_array_get(list, i));
    list = json_object_get(call, "stop");
    const char **stop = items(list, sizeof *stop, &request->stop_count, arena);
    for (size_t i = 0; stop && i < request->stop_count; i++) stop[i] = json_string_value(json_array_get(list, i));
    list = json_object_get(call, "logit_bias"); /* [id, bias], with null for minus infinity */
    anneal_logit_bias *biases = items(list, sizeof *biases, &request->logit_bias_count, arena);
    for (size_t i = 0; biases && i < request->logit_bias_count; i++) {
        const json_t *pair = json_array_get(list, i), *bias = json_array_get(pair, 1);
        biases[i].id = (int32_t)json_integer_value(json_array_get(pair, 0));
        biases[i].bias = json_is_null(bias) ? -INFINITY : (float)json_number_value(bias);
    }
    request->messages = messages;
    request->tokens = tokens;
    request->stop = stop;
    request->logit_bias = biases;
}

static anneal_request read_request(const json_t *call, an_arena *arena) {
    anneal_request request = anneal_request_defaults();
    read_arrays(call, &request, arena);
    request.chat_json = text(call, "chat_json");
    request.prompt = text(call, "prompt");
    request.cache_salt = text(call, "cache_salt");
    request.json_schema = text(call, "json_schema");
    request.do_sample = flag(call, "do_sample");
    request.think = flag(call, "think");
    request.max_tokens = (int32_t)integer(call, "max_tokens", 0);
    request.ignore_eos = flag(call, "ignore_eos");
    request.temperature = real(call, "temperature");
    request.top_k = (int32_t)integer(call, "top_k", -1);
    request.top_p = real(call, "top_p");
    request.min_p = real(call, "min_p");
    request.repetition_penalty = real(call, "repetition_penalty");
    request.presence_penalty = real(call, "presence_penalty");
    request.frequency_penalty = real(call, "frequency_penalty");
    request.seed = integer(call, "seed", -1);
    request.logprobs = (int32_t)integer(call, "logprobs", -1);
    return request;
}

/* ---- Writing answers ---- */

static json_t *outcome(anneal_code code, const anneal_error *error) {
    return json_pack("{si ss}", "code", code, "message", code == ANNEAL_OK ? "" : error->message);
}

static json_t *write_ids(const int32_t *ids, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(list, json_integer(ids[i]));
    return list;
}

/* Seventeen digits, so equal numbers are equal bits. */
static json_t *write_logprobs(const anneal_logprob *logprobs, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_pack("[if]", logprobs[i].id, (double)logprobs[i].logprob));
    return list;
}

static json_t *write_piece(const anneal_piece *piece) {
    return json_pack("{ss% ss% si so}", "text", piece->text, piece->text_length, "reasoning", piece->reasoning,
                     piece->reasoning_length, "token", piece->token, "logprobs",
                     write_logprobs(piece->logprobs, piece->logprob_count));
}

static json_t *write_result(anneal_code code, anneal_result *result, const anneal_error *error) {
    if (code != ANNEAL_OK) return outcome(code, error);
    json_t *logprobs = json_array(), *fallbacks = json_array();
    for (size_t i = 0; result->logprobs && i < result->token_count; i++)
        json_array_append_new(
            logprobs, write_logprobs(result->logprobs + i * result->logprobs_per_token, result->logprobs_per_token));
    for (size_t i = 0; i < result->fallback_count; i++)
        json_array_append_new(fallbacks, json_pack("[ss]", result->fallbacks[i].from, result->fallbacks[i].reason));
    json_t *answer = json_pack("{si ss% ss% so so ss ss so si si si si si sI}", "code", code, "text", result->text,
                               result->text_length, "reasoning", result->reasoning, result->reasoning_length, "tokens",
                               write_ids(result->tokens, result->token_count), "logprobs", logprobs, "finish",
                               anneal_finish_name(result->finish), "backend", result->backend, "fallbacks", fallbacks,
                               "prompt_tokens", result->prompt_tokens, "cached_tokens", result->cached_tokens,
                               "completion_tokens", result->completion_tokens, "drafted", result->drafted_tokens,
                               "accepted", result->accepted_tokens, "seed", (json_int_t)result->seed);
    json_object_set_new(answer, "placement", result->placement ? json_string(result->placement) : json_null());
    json_object_set_new(answer, "device_calls", json_integer(result->device_calls));
    anneal_result_free(result);
    return answer;
}

/* ---- Calls with callbacks ---- */

typedef struct {
    const json_t *call;
    json_t *events, *inside;
} listener;

static bool hear(listener *heard, json_t *event) {
    json_array_append_new(heard->events, event);
    if ((json_int_t)json_array_size(heard->events) != integer(heard->call, "at", 0)) return true;
    heard->inside = run_all(json_object_get(heard->call, "inside"));
    return !flag(heard->call, "decline");
}

static bool on_piece(const anneal_piece *piece, void *user) { return hear(user, write_piece(piece)); }
static bool on_progress(double fraction, void *user) { return hear(user, json_real(fraction)); }

static json_t *with_events(json_t *answer, const listener *heard) {
    json_object_set_new(answer, "events", heard->events);
    json_object_set_new(answer, "inside", heard->inside ? heard->inside : json_null());
    return answer;
}

static anneal_load_options read_options(const json_t *call) {
    anneal_load_options options = anneal_load_defaults();
    options.backend = text(call, "backend");
    options.weights = (anneal_weights)integer(call, "weights", 0);
    options.context = (int32_t)integer(call, "context", 0);
    options.threads = (int32_t)integer(call, "threads", 0);
    options.prefill_chunk = (int32_t)integer(call, "prefill_chunk", 0);
    options.no_draft = flag(call, "no_draft");
    options.no_prefix_cache = flag(call, "no_prefix_cache");
    options.text_only = flag(call, "text_only");
    options.memory_limit = (uint64_t)integer(call, "memory_limit", 0);
    options.prefix_cache_bytes = (uint64_t)integer(call, "prefix_cache_bytes", 0);
    return options;
}

static json_t *load(const json_t *call) {
    listener heard = {call, json_array(), NULL};
    anneal_load_options options = read_options(call);
    options.progress = on_progress;
    options.progress_user = &heard;
    anneal_error error;
    return with_events(outcome(anneal_load(model, text(call, "folder"), &options, &error), &error), &heard);
}

static json_t *generate(const json_t *call, const anneal_request *request, bool chat) {
    listener heard = {call, json_array(), NULL};
    anneal_error error;
    anneal_result *result;
    anneal_code code = (chat ? anneal_chat : anneal_generate)(model, request, on_piece, &heard, &result, &error);
    return with_events(write_result(code, result, &error), &heard);
}

/* ---- Other calls ---- */

static json_t *describe(void) {
    anneal_error error;
    anneal_info *info;
    anneal_code code = anneal_describe(model, &info, &error);
    if (code != ANNEAL_OK) return outcome(code, &error);
    json_t *answer = json_pack("{si ss ss si si si sI sI}", "code", code, "architecture", info->architecture, "backend",
                               info->backend, "context", info->context, "vocabulary", info->vocabulary, "threads",
                               info->threads, "cache_bytes_per_token", (json_int_t)info->cache_bytes_per_token,
                               "held_bytes", (json_int_t)info->held_bytes);
    anneal_info_free(info);
    return answer;
}

static json_t *measure(const json_t *call) {
    anneal_load_options options = read_options(call);
    anneal_error error;
    an_load_estimate estimate;
    anneal_code code = an_load_measure(text(call, "folder"), &options, &estimate, &error);
    if (code != ANNEAL_OK) return outcome(code, &error);
    return json_pack("{si ss si sI sI sI}", "code", code, "architecture", estimate.architecture, "context",
                     estimate.context, "text_bytes", (json_int_t)estimate.text_bytes, "model_bytes",
                     (json_int_t)estimate.model_bytes, "page_bytes",
                     (json_int_t)estimate.state.page_bytes[AN_STATE_PAGED]);
}

static json_t *tokenize(const anneal_request *request) {
    anneal_error error;
    int32_t *ids;
    size_t count;
    json_t *answer = outcome(anneal_tokenize(model, request, &ids, &count, &error), &error);
    json_object_set_new(answer, "tokens", write_ids(ids, count));
    anneal_free(ids);
    return answer;
}

static json_t *detokenize(const anneal_request *request) {
    anneal_error error;
    char *bytes;
    size_t length;
    json_t *answer =
        outcome(anneal_detokenize(model, request->tokens, request->token_count, &bytes, &length, &error), &error);
    if (bytes) json_object_set_new(answer, "text", json_stringn(bytes, length));
    anneal_free(bytes);
    return answer;
}

static json_t *read_pieces(anneal_stream *stream, json_int_t count) {
    json_t *pieces = json_array();
    for (const anneal_piece *piece; count-- && (piece = anneal_stream_next(stream));)
        json_array_append_new(pieces, write_piece(piece));
    return json_pack("{si so}", "code", ANNEAL_OK, "events", pieces);
}

static void *run_thread(void *calls) { return run_all(calls); }

static json_t *run_threads(const json_t *lists) {
    pthread_t threads[32];
    size_t count = json_array_size(lists);
    for (size_t i = 0; i < count; i++)
        if (i == AN_COUNT(threads) || pthread_create(&threads[i], NULL, run_thread, json_array_get(lists, i))) abort();
    json_t *answers = json_array();
    for (size_t i = 0; i < count; i++) {
        void *answer;
        pthread_join(threads[i], &answer);
        json_array_append_new(answers, answer);
    }
    return json_pack("{si so}", "code", ANNEAL_OK, "answers", answers);
}

static json_t *dispatch(const char *op, const json_t *call, const anneal_request *request) {
    anneal_stream **stream = &streams[(size_t)integer(call, "stream", 0) % AN_COUNT(streams)];
    anneal_error error;
    anneal_result *result;
    if (!strcmp(op, "load")) return load(call);
    if (!strcmp(op, "set_backends")) return outcome(anneal_set_backends(model, text(call, "backend"), &error), &error);
    if (!strcmp(op, "resident"))
        return json_pack("{si sI}", "code", ANNEAL_OK, "bytes", (json_int_t)an_resident_bytes());
    if (!strcmp(op, "measure")) return measure(call);
    if (!strcmp(op, "describe")) return describe();
    if (!strcmp(op, "tokenize")) return tokenize(request);
    if (!strcmp(op, "detokenize")) return detokenize(request);
    if (!strcmp(op, "generate") || !strcmp(op, "chat")) return generate(call, request, !strcmp(op, "chat"));
    if (!strcmp(op, "open")) return outcome(anneal_stream_open(model, request, stream, &error), &error);
    if (!strcmp(op, "read")) return read_pieces(*stream, integer(call, "count", -1));
    if (!strcmp(op, "threads")) return run_threads(json_object_get(call, "lists"));
    if (!strcmp(op, "is_loaded")) return json_pack("{si sb}", "code", ANNEAL_OK, "loaded", anneal_is_loaded(model));
    if (!strcmp(op, "close")) {
        anneal_code code = anneal_stream_close(*stream, &result, &error);
        return write_result(code, result, &error);
    }
    if (!strcmp(op, "cancel_stream"))
        anneal_stream_cancel(*stream);
    else if (!strcmp(op, "cancel"))
        anneal_cancel(model);
    else if (!strcmp(op, "reset"))
        anneal_reset(model);
    else if (!strcmp(op, "unload"))
        anneal_unload(model);
    else if (!strcmp(op, "sleep"))
        usleep((useconds_t)integer(call, "microseconds", 0));
    else
        abort();
    return outcome(ANNEAL_OK, NULL);
}

static json_t *run(const json_t *call) {
    an_arena arena = {0};
    anneal_request request = read_request(call, &arena);
    json_t *answer = dispatch(text(call, "op"), call, &request);
    an_arena_free(&arena);
    if (!answer) abort(); /* jansson refuses text that is not UTF-8, and numbers that are not finite */
    return answer;
}

static json_t *run_all(const json_t *calls) {
    json_t *answers = json_array();
    for (size_t i = 0; i < json_array_size(calls); i++) json_array_append_new(answers, run(json_array_get(calls, i)));
    return answers;
}

int main(void) {
    model = anneal_model_new();
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        json_t *call = json_loads(line, 0, NULL), *answer = run(call);
        json_dumpf(answer, stdout, JSON_ENSURE_ASCII);
        (void)putchar('\n');
        (void)fflush(stdout);
        json_decref(answer);
        json_decref(call);
    }
    free(line);
    anneal_model_free(model);
    return 0;
}
