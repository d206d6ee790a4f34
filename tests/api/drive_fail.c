/* drive_fail.c: fails each allocation of a task in turn. The task must report it, and leave nothing behind.
 *
 * Usage: drive_fail FOLDER load|validate|generate|program. Prints how many allocations the task makes. The linker sends
 * the library's calls here. */
#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

#define WRAPPED(type, name, parameters) type __real_##name parameters, __wrap_##name parameters
WRAPPED(void, free, (void *));
WRAPPED(int, munmap, (void *, size_t));
WRAPPED(int, pthread_create, (pthread_t *, const pthread_attr_t *, void *(*)(void *), void *));
typedef void *block;
WRAPPED(block, malloc, (size_t));
WRAPPED(block, calloc, (size_t, size_t));
WRAPPED(block, realloc, (void *, size_t));
WRAPPED(block, mmap, (void *, size_t, int, int, int, off_t));

static atomic_long countdown, blocks, mapped_pages;
static long attempt;

static bool fails(void) {
    if (atomic_fetch_sub(&countdown, 1) != 1) return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *memory) {
    blocks += memory != NULL;
    return memory;
}

static long pages(size_t size) { return ((long)size + getpagesize() - 1) / getpagesize(); }

void *__wrap_malloc(size_t size) { return fails() ? NULL : counted(__real_malloc(size)); }
void *__wrap_calloc(size_t count, size_t size) { return fails() ? NULL : counted(__real_calloc(count, size)); }

void *__wrap_realloc(void *memory, size_t size) {
    if (fails()) return NULL;
    return memory ? __real_realloc(memory, size) : counted(__real_malloc(size));
}

void __wrap_free(void *memory) {
    blocks -= memory != NULL;
    __real_free(memory);
}

void *__wrap_mmap(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    void *memory = fails() ? MAP_FAILED : __real_mmap(at, size, protection, flags, file, offset);
    if (memory != MAP_FAILED) mapped_pages += pages(size);
    return memory;
}

int __wrap_munmap(void *memory, size_t size) {
    mapped_pages -= pages(size);
    return __real_munmap(memory, size);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    return fails() ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
}

static void require(bool holds, const char *what, const anneal_error *error) {
    if (holds) return;
    (void)fprintf(stderr, "failing allocation %ld: %s (%s)\n", attempt, what, error->message);
    exit(1);
}

/* The lowest free descriptors, which change if a file is left open. */
static int descriptor_mark(void) {
    int taken[8];
    for (size_t i = 0; i < AN_COUNT(taken); i++) taken[i] = dup(2);
    for (size_t i = 0; i < AN_COUNT(taken); i++) close(taken[i]);
    return taken[AN_COUNT(taken) - 1];
}

/* ---- Tasks ---- */

static an_code load(anneal_model *model, const char *folder, anneal_error *error) {
    anneal_load_options options = anneal_load_defaults();
    options.threads = 2;
    options.context = 512;
    options.prefill_chunk = 64;
    return anneal_load(model, folder, &options, error);
}

static an_code validate(const char *folder, anneal_error *error) {
    anneal_report *report;
    an_code code = anneal_validate(folder, &report, error);
    require((report != NULL) == (code == ANNEAL_OK), "the report does not match the code", error);
    anneal_report_free(report);
    return code;
}

/* A program of one input, fp32 [1, 8]. */
static an_code run_program(const char *path, anneal_error *error) {
    anneal_program *program;
    anneal_outputs *outputs;
    anneal_program_options options = anneal_program_defaults();
    options.threads = 2;
    AN_TRY(anneal_program_compile(path, &options, &program, error));
    anneal_tensor x = {NULL, ANNEAL_FP32, 2, (int64_t[]){1, 8}, (float[8]){1}, 32};
    an_code code = anneal_program_evaluate(program, &x, 1, &outputs, error);
    anneal_outputs_free(outputs);
    anneal_program_free(program);
    return code;
}

static void digest(anneal_result *result, uint64_t *hash) {
    for (size_t i = 0; i < result->token_count; i++) {
        uint32_t bits;
        memcpy(&bits, &result->logprobs[i * result->logprobs_per_token].logprob, sizeof bits);
        *hash = (*hash * 31 + (uint64_t)result->tokens[i]) * 31 + bits;
    }
    anneal_result_free(result);
}

/* Two turns that cross a page, then a stream that parts from them inside one. */
static an_code generate(anneal_model *model, uint64_t *hash, anneal_error *error) {
    anneal_request request = anneal_request_defaults();
    request.messages = &(anneal_message){"user", "abc abc abc abc abc abc abc abc abc abc abc abc abc abc abc"};
    request.message_count = request.stop_count = request.logit_bias_count = 1;
    request.stop = (const char *[]){"never"};
    request.logit_bias = &(anneal_logit_bias){'a', 8};
    request.repetition_penalty = 1.05F;
    request.max_tokens = 20;
    request.logprobs = 1;
    anneal_result *result;
    *hash = 0;
    for (int turn = 0; turn < 2; turn++) {
        AN_TRY(anneal_chat(model, &request, NULL, NULL, &result, error));
        digest(result, hash);
    }
    request.messages = NULL;
    request.message_count = 0;
    request.chat_json = "{\"messages\": [{\"role\": \"user\", \"content\": \"abc abd\"}]}";
    anneal_stream *stream;
    AN_TRY(anneal_stream_open(model, &request, &stream, error));
    while (anneal_stream_next(stream)) continue;
    AN_TRY(anneal_stream_close(stream, &result, error));
    digest(result, hash);
    return ANNEAL_OK;
}

/* A schema with a pattern and a reference, then a call that is forced. */
static an_code constrain(anneal_model *model, uint64_t *hash, anneal_error *error) {
    anneal_request request = anneal_request_defaults();
    request.max_tokens = 60;
    request.logprobs = 0;
    request.json_schema =
        "{\"type\": \"array\", \"minItems\": 2, \"maxItems\": 2, \"prefixItems\": [{\"type\": \"string\", "
        "\"pattern\": \"^a[bc]$\", \"minLength\": 1}, {\"oneOf\": [{\"const\": {\"a\": [1.5]}}, {\"$ref\": \"#\"}]}]}";
    *hash = 0;
    for (int forced = 0; forced < 2; forced++) {
        anneal_result *result;
        request.chat_json = forced ? "{\"messages\": [{\"role\": \"user\", \"content\": \"a\"}], \"tools\": "
                                     "[{\"name\": \"f\"}], \"tool_choice\": {\"name\": \"f\"}}"
                                   : "{\"messages\": [{\"role\": \"user\", \"content\": \"a\"}]}";
        AN_TRY(anneal_generate(model, &request, NULL, NULL, &result, error));
        require(result->tool_call_count == (size_t)forced, "the call is missing", error);
        digest(result, hash);
        request.json_schema = NULL;
    }
    return ANNEAL_OK;
}

static an_code (*answer)(anneal_model *model, uint64_t *hash, anneal_error *error);

/* Runs the task with one allocation failing. False if the task ended before reaching it. */
static bool try_once(anneal_model *model, const char *folder, const char *task, uint64_t expected) {
    anneal_error error = {0};
    uint64_t hash = expected;
    countdown = attempt;
    an_code code = !strcmp(task, "load")       ? load(model, folder, &error)
                   : !strcmp(task, "validate") ? validate(folder, &error)
                   : !strcmp(task, "program")  ? run_program(folder, &error)
                                               : answer(model, &hash, &error);
    bool failed = atomic_exchange(&countdown, 0) <= 0;
    require(code == (failed ? ANNEAL_NO_MEMORY : ANNEAL_OK), "the wrong code", &error);
    if (answer) {
        anneal_reset(model);
        require(answer(model, &hash, &error) == ANNEAL_OK && hash == expected, "later replies differ", &error);
        anneal_reset(model);
    } else {
        require(!failed || !anneal_is_loaded(model), "a failed load left a model", &error);
        anneal_unload(model);
    }
    return failed;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    json_set_alloc_funcs(__wrap_malloc, __wrap_free);
    anneal_model *model = anneal_model_new();
    anneal_error error = {0};
    uint64_t expected = 0;
    if (!strcmp(argv[2], "generate")) answer = generate;
    if (!strcmp(argv[2], "constrain")) answer = constrain;
    if (answer) {
        require(load(model, argv[1], &error) == ANNEAL_OK && answer(model, &expected, &error) == ANNEAL_OK,
                "it fails unprovoked", &error);
        anneal_reset(model);
    }
    long blocks_before = blocks, pages_before = mapped_pages;
    int mark = descriptor_mark();
    for (bool more = true; more;) {
        attempt++;
        more = try_once(model, argv[1], argv[2], expected);
        require(blocks == blocks_before && mapped_pages == pages_before, "memory was left behind", &error);
        require(descriptor_mark() == mark, "a file was left open", &error);
    }
    anneal_model_free(model);
    require(blocks == 0 && mapped_pages == 0, "memory outlived the model", &error);
    printf("%ld\n", attempt - 1);
    return 0;
}
