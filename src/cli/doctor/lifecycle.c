#include "cli/doctor/lifecycle.h"

#include <math.h>

#include "base/process.h"
#include "cli/models/speed.h"

enum { CYCLES = 3, TOKENS = 8, ALTERNATIVES = 5, MIB = 1 << 20, MOST_GROWTH = 128 * MIB, LEAST_WEIGHTS = 8 * MIB };
/* How far a log-probability may be from the CPU's. fp16 stays within a tenth of this, and bf16 on a GPU within about
 * half. */
static const float TOLERANCE = 0.25F;

typedef struct {
    const char *folder;
    anneal_load_options options;
    anneal_model *model;
    anneal_result *reference; /* the CPU's */
    json_t *misses;
    double difference, load_s, prefill_tps, decode_tps;
    int64_t first_rest, last_rest, growth, least_returned, weight_bytes;
} trial;

static anneal_request question(void) {
    anneal_request request = anneal_request_defaults();
    request.prompt =
        "The capital of France is Paris. The capital of Japan is Tokyo. Water freezes at zero degrees, and it boils at";
    request.temperature = 0;
    request.max_tokens = TOKENS;
    request.ignore_eos = true;
    request.logprobs = ALTERNATIVES;
    return request;
}

/* It stops at the first token that differs, since a near tie may fall either way, and counts how far the CPU put that
 * token below its own. Before that, the likeliest tokens are compared rank by rank. */
static void compare(trial *t, const anneal_result *result) {
    size_t each = result->logprobs_per_token;
    for (size_t i = 0; i < an_min(result->token_count, t->reference->token_count); i++) {
        for (size_t j = i * each; j < (i + 1) * each; j++) {
            double apart = fabsf(result->logprobs[j].logprob - t->reference->logprobs[j].logprob);
            if (apart > t->difference) t->difference = apart; /* gcc 12 for aarch64 crashes on fmax here */
        }
        if (result->tokens[i] == t->reference->tokens[i]) continue;
        float theirs = -INFINITY;
        for (size_t j = i * each; j < (i + 1) * each; j++)
            if (t->reference->logprobs[j].id == result->tokens[i]) theirs = t->reference->logprobs[j].logprob;
        t->difference = fmax(t->difference, fmin(t->reference->logprobs[i * each].logprob - theirs, 99));
        return;
    }
}

static bool stop_at_once(const anneal_piece *piece, void *user) {
    (void)piece;
    (void)user;
    return false;
}

static an_code ask(trial *t, bool cancel, an_error *error) {
    anneal_request request = question();
    anneal_result *result;
    AN_TRY(anneal_generate(t->model, &request, cancel ? stop_at_once : NULL, NULL, &result, error));
    compare(t, result);
    if (result->fallback_count)
        json_array_append_new(t->misses, json_sprintf("it fell back: %s", result->fallbacks->reason));
    if ((result->finish == ANNEAL_FINISH_CANCELLED) != cancel)
        json_array_append_new(t->misses,
                              json_sprintf("a request ended with \"%s\"", anneal_finish_name(result->finish)));
    anneal_result_free(result);
    return ANNEAL_OK;
}

static an_code measure(trial *t, an_error *error) {
    anneal_info *info;
    AN_TRY(anneal_describe(t->model, &info, error));
    t->weight_bytes = (int64_t)info->weight_bytes;
    t->load_s = info->load_s;
    an_speed_workload work = {.prompt = (int32_t)an_min(128, (size_t)info->context / 2),
                              .generate = TOKENS,
                              .parallel = 1,
                              .prefill_chunk = t->options.prefill_chunk};
    an_code code = an_speed_prefill(t->model, info, &work, &t->prefill_tps, error);
    if (code == ANNEAL_OK) code = an_speed_decode(t->model, info, &work, &t->decode_tps, error);
    anneal_info_free(info);
    return code;
}

/* The first request of a cycle warms it up. */
static an_code run_cycle(trial *t, int cycle, int32_t requests, an_error *error) {
    AN_TRY(anneal_load(t->model, t->folder, &t->options, error));
    AN_TRY(ask(t, false, error));
    int64_t warm = (int64_t)an_resident_bytes();
    for (int32_t i = 1; i < requests; i++) AN_TRY(ask(t, cycle == 0 && i == 1, error));
    int64_t used = (int64_t)an_resident_bytes();
    if (cycle == 0) AN_TRY(measure(t, error));
    int64_t loaded = (int64_t)an_resident_bytes();
    anneal_unload(t->model);
    t->last_rest = (int64_t)an_resident_bytes();
    if (cycle == 0) t->first_rest = t->last_rest;
    if (cycle == 0 || used - warm > t->growth) t->growth = used - warm;
    if (cycle == 0 || loaded - t->last_rest < t->least_returned) t->least_returned = loaded - t->last_rest;
    return ANNEAL_OK;
}

static an_code run(trial *t, int32_t requests, an_error *error) {
    anneal_load_options on_cpu = t->options;
    anneal_request request = question();
    on_cpu.backend = "cpu";
    AN_TRY(anneal_load(t->model, t->folder, &on_cpu, error));
    AN_TRY(anneal_generate(t->model, &request, NULL, NULL, &t->reference, error));
    anneal_unload(t->model);
    for (int cycle = 0; cycle < CYCLES; cycle++)
        AN_TRY(run_cycle(t, cycle, (requests + CYCLES - 1 - cycle) / CYCLES, error));
    if (t->difference > TOLERANCE)
        json_array_append_new(t->misses, json_sprintf("a log-probability is %.2f from the CPU's", t->difference));
    if (t->last_rest - t->first_rest >= MOST_GROWTH)
        json_array_append_new(t->misses, json_string("memory grew by 128 MiB or more across the cycles"));
    if (t->weight_bytes >= LEAST_WEIGHTS && t->least_returned < t->weight_bytes / 2)
        json_array_append_new(t->misses, json_string("an unload returned less than half of the weights' size"));
    return ANNEAL_OK;
}

an_code an_doctor_check_lifecycle(const char *folder, const anneal_load_options *options, int32_t requests,
                                  json_t *misses, json_t **out, an_error *error) {
    trial t = {.folder = folder, .options = *options, .model = anneal_model_new(), .misses = misses};
    t.options.no_prefix_cache = true;
    t.options.no_draft = true;
    if (!t.options.prefill_chunk) t.options.prefill_chunk = 512;
    an_code code = t.model ? run(&t, requests, error) : an_no_memory(error);
    anneal_result_free(t.reference);
    anneal_model_free(t.model);
    if (code != ANNEAL_OK) return code;
    *out = json_pack("{s:i, s:f, s:f, s:f, s:f, s:I, s:I, s:I, s:I}", "requests", requests, "logprob_difference",
                     t.difference, "load_s", t.load_s, "prefill_tps", t.prefill_tps, "decode_tps", t.decode_tps,
                     "weight_bytes", (json_int_t)t.weight_bytes, "growth_within_cycle", (json_int_t)t.growth,
                     "least_returned", (json_int_t)t.least_returned, "growth_across_cycles",
                     (json_int_t)(t.last_rest - t.first_rest));
    return *out ? ANNEAL_OK : an_no_memory(error);
}
