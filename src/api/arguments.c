/* arguments.c: a caller's structs, which may come from an older or a newer anneal.h.
 *
 * Fields are only ever added at the end, with zero as their default. So a shorter struct is completed with zeros, and a
 * longer one is accepted if it sets nothing that this version does not know. */
#include "api/arguments.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/pool.h"
#include "engine/generate/sampler.h"
#include "engine/state/state.h"

#define END_OF(type, field) (offsetof(type, field) + sizeof(((type *)NULL)->field))
#define FIRST_OPTIONS_SIZE END_OF(anneal_load_options, progress_user)
#define FIRST_REQUEST_SIZE END_OF(anneal_request, seed)
#define FIRST_PROGRAM_SIZE END_OF(anneal_program_options, memory_limit)
/* A field that was added in padding at the end would not change the size, so there must be no such padding. Each of
 * these names its struct's last field. */
_Static_assert(sizeof(anneal_load_options) == END_OF(anneal_load_options, progress_user), "padding at the end");
_Static_assert(sizeof(anneal_request) == END_OF(anneal_request, cache_salt), "padding at the end");
_Static_assert(sizeof(anneal_program_options) == END_OF(anneal_program_options, memory_limit), "padding at the end");

enum { MAX_STRUCT_SIZE = 4096, MAX_PREFILL_CHUNK = 8192 };

static an_code read_struct(const void *from, size_t least, void *out, size_t known, const char *name, an_error *error) {
    size_t size;
    memcpy(&size, from, sizeof size);
    if (size < least || size > MAX_STRUCT_SIZE)
        return an_fail(error, ANNEAL_INVALID, "struct_size is %zu, expected %zu: start from anneal_%s_defaults()", size,
                       known, name);
    for (size_t i = known; i < size; i++)
        if (((const char *)from)[i])
            return an_fail(error, ANNEAL_UNSUPPORTED, "a %s setting is newer than this library, version %s", name,
                           ANNEAL_VERSION);
    memset(out, 0, known);
    memcpy(out, from, an_min(size, known));
    memcpy(out, &known, sizeof known);
    return ANNEAL_OK;
}

static an_code check_integer(const char *name, int64_t value, int64_t least, int64_t most, an_error *error) {
    if (value >= least && value <= most) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%s is %" PRId64 ", expected %s %" PRId64, name, value,
                   value < least ? "at least" : "at most", value < least ? least : most);
}

/* NAN stands for the default. */
static an_code check_real(const char *name, float value, float least, float most, const char *range, an_error *error) {
    if (isnan(value) || (value >= least && value <= most)) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%s must be %s", name, range);
}

an_code an_arguments_read_load_options(const anneal_load_options *from, anneal_load_options *out, an_error *error) {
    *out = anneal_load_defaults();
    if (from) AN_TRY(read_struct(from, FIRST_OPTIONS_SIZE, out, sizeof *out, "load", error));
    AN_TRY(check_integer("weights", out->weights, ANNEAL_WEIGHTS_EXACT, ANNEAL_WEIGHTS_INT4, error));
    AN_TRY(check_integer("context", out->context, 0, INT32_MAX, error));
    AN_TRY(check_integer("threads", out->threads, 0, AN_MAX_THREADS, error));
    return check_integer("prefill_chunk", out->prefill_chunk, 0, MAX_PREFILL_CHUNK, error);
}

an_code an_arguments_read_program_options(const anneal_program_options *from, anneal_program_options *out,
                                          an_error *error) {
    *out = anneal_program_defaults();
    if (from) AN_TRY(read_struct(from, FIRST_PROGRAM_SIZE, out, sizeof *out, "program", error));
    return check_integer("threads", out->threads, 0, AN_MAX_THREADS, error);
}

static an_code check_sampling(const anneal_request *request, an_error *error) {
    AN_TRY(check_real("temperature", request->temperature, 0, FLT_MAX, "finite and at least 0", error));
    AN_TRY(check_integer("top_k", request->top_k, -1, INT32_MAX, error));
    AN_TRY(check_real("top_p", request->top_p, 0, 1, "from 0 to 1", error));
    AN_TRY(check_real("min_p", request->min_p, 0, 1, "from 0 to 1", error));
    AN_TRY(
        check_real("repetition_penalty", request->repetition_penalty, FLT_MIN, FLT_MAX, "finite and above 0", error));
    AN_TRY(check_real("presence_penalty", request->presence_penalty, -2, 2, "from -2 to 2", error));
    AN_TRY(check_real("frequency_penalty", request->frequency_penalty, -2, 2, "from -2 to 2", error));
    AN_TRY(check_integer("seed", request->seed, -1, INT64_MAX, error));
    return check_integer("logprobs", request->logprobs, -1, AN_MAX_ALTERNATIVES, error);
}

an_code an_arguments_read_request(const anneal_request *from, anneal_request *out, an_error *error) {
    if (!from) return an_fail(error, ANNEAL_INVALID, "request is NULL");
    AN_TRY(read_struct(from, FIRST_REQUEST_SIZE, out, sizeof *out, "request", error));
    const anneal_request *request = out;
    int sources = (request->messages != NULL) + (request->chat_json != NULL) + (request->prompt != NULL) +
                  (request->tokens != NULL);
    if (sources != 1)
        return an_fail(error, ANNEAL_INVALID,
                       "a request sets exactly one of messages, chat_json, prompt and tokens, and this sets %d",
                       sources);
    if (request->message_count) AN_REQUIRE(request->messages, error);
    if (request->token_count) AN_REQUIRE(request->tokens, error);
    if (request->logit_bias_count) AN_REQUIRE(request->logit_bias, error);
    if (request->stop_count) AN_REQUIRE(request->stop, error);
    for (size_t i = 0; i < request->stop_count; i++)
        if (!request->stop[i]) return an_fail(error, ANNEAL_INVALID, "stop[%zu] is NULL", i);
    AN_TRY(check_integer("max_tokens", request->max_tokens, 0, INT32_MAX, error));
    AN_TRY(check_integer("max_reasoning_tokens", request->max_reasoning_tokens, 0, INT32_MAX, error));
    if (request->cache_salt && strnlen(request->cache_salt, AN_LONGEST_SALT + 1) > AN_LONGEST_SALT)
        return an_fail(error, ANNEAL_LIMIT, "cache_salt is longer than %d bytes", AN_LONGEST_SALT);
    if (request->json_schema && request->stop_count)
        return an_fail(error, ANNEAL_UNSUPPORTED,
                       "stop strings could cut the JSON short, so they cannot go with a JSON Schema");
    return check_sampling(request, error);
}
