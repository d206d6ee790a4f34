#include "cli/models/bench.h"

#include "backend/cpu/roofline.h"
#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "cli/models/loading.h"
#include "cli/models/speed.h"

enum { MAX_REPEAT = 1000, MAX_PARALLEL = 64, WARM_UP_PROMPT = 64, WARM_UP_TOKENS = 4 };

typedef struct {
    anneal_load_options load;
    an_speed_workload work;
    int32_t repeat;
    bool no_roofline, json;
} settings;

#define FIELD(name) .offset = offsetof(settings, name)

static const an_option options[] = {
    {"prompt", "N", "tokens to prefill from an empty context; 0 skips it (default 512)", an_option_int32,
     FIELD(work.prompt), 0, INT32_MAX},
    {"generate", "N", "tokens to decode; 0 skips it (default 64)", an_option_int32, FIELD(work.generate), 0, INT32_MAX},
    {"depth", "N", "the position at which decoding starts (default 0)", an_option_int32, FIELD(work.depth), 0,
     INT32_MAX},
    {"parallel", "N", "sequences at once; rates are for all together (default 1)", an_option_int32,
     FIELD(work.parallel), 1, MAX_PARALLEL},
    {"repeat", "N", "runs of each test; the best counts (default 3)", an_option_int32, FIELD(repeat), 1, MAX_REPEAT},
    {"no-roofline", NULL, "do not measure the machine's bandwidth and peak rate", an_option_switch, FIELD(no_roofline)},
    {"json", NULL, "print the results as one JSON object", an_option_switch, FIELD(json)},
    {0},
};

/* In tokens a second. `count` is 0 for a test that was skipped. */
typedef struct {
    double runs[MAX_REPEAT], best;
    int32_t count;
    double share; /* of the machine's limit */
} series;

typedef struct {
    series prefill, decode;
    an_roofline machine;
} results;

/* ---- Measuring ---- */

typedef an_code (*test_fn)(anneal_model *model, const anneal_info *info, const an_speed_workload *work, double *rate,
                           an_error *error);

static an_code run_test(anneal_model *model, const anneal_info *info, const settings *bench, test_fn test, series *out,
                        an_error *error) {
    an_speed_workload warm_up = bench->work;
    warm_up.prompt = (int32_t)an_min((size_t)warm_up.prompt, WARM_UP_PROMPT);
    warm_up.generate = (int32_t)an_min((size_t)warm_up.generate, WARM_UP_TOKENS);
    warm_up.depth = 0;
    double ignored;
    AN_TRY(test(model, info, &warm_up, &ignored, error));
    for (int32_t i = 0; i < bench->repeat; i++) {
        AN_TRY(test(model, info, &bench->work, &out->runs[i], error));
        out->best = fmax(out->best, out->runs[i]);
    }
    out->count = bench->repeat;
    return ANNEAL_OK;
}

static an_code compare_with_machine(const anneal_info *info, const an_speed_workload *work, results *out,
                                    an_error *error) {
    AN_TRY(an_roofline_measure(info->threads, info->quantized, &out->machine, error));
    double token_ops = (double)info->token_ops + (double)info->position_ops * (work->prompt + 1.0) / 2;
    out->prefill.share = out->prefill.best * token_ops / out->machine.ops_per_s;
    /* A step reads the weights once for all sequences, and each one's own keys and values. */
    double token_bytes = (double)info->step_bytes / work->parallel +
                         (double)info->cache_bytes_per_token * (work->depth + work->generate / 2.0);
    out->decode.share = out->decode.best * token_bytes / out->machine.bytes_per_s;
    return ANNEAL_OK;
}

/* ---- Reporting ---- */

static json_t *runs_json(const series *test) {
    json_t *runs = json_array();
    for (int32_t i = 0; i < test->count; i++) runs = an_json_push(runs, json_real(test->runs[i]));
    return runs;
}

static json_t *figure_json(const series *test, double value) { return test->count ? json_real(value) : json_null(); }

static json_t *results_json(const anneal_info *info, const settings *bench, const results *all) {
    const an_speed_workload *work = &bench->work;
    json_t *roofline = bench->no_roofline ? json_null()
                                          : json_pack("{s:f, s:f, s:o, s:o}", "bytes_per_s", all->machine.bytes_per_s,
                                                      "ops_per_s", all->machine.ops_per_s, "prefill_share",
                                                      figure_json(&all->prefill, all->prefill.share), "decode_share",
                                                      figure_json(&all->decode, all->decode.share));
    return json_pack("{s:s, s:s, s:s, s:s, s:i, s:i, s:i, s:i, s:i, s:f, s:o, s:o, s:o, s:o, s:o}", "architecture",
                     info->architecture, "backend", info->backend, "kernels", info->kernels, "weights",
                     an_loading_weights_name(info->weights), "threads", info->threads, "prompt", work->prompt,
                     "generate", work->generate, "depth", work->depth, "parallel", work->parallel, "load_s",
                     info->load_s, "prefill_tps", figure_json(&all->prefill, all->prefill.best), "decode_tps",
                     figure_json(&all->decode, all->decode.best), "prefill_runs", runs_json(&all->prefill),
                     "decode_runs", runs_json(&all->decode), "roofline", roofline);
}

static void print_series(const char *name, const series *test) {
    if (!test->count) return;
    printf("%-12s %9.1f   runs:", name, test->best);
    for (int32_t i = 0; i < test->count; i++) printf(" %.1f", test->runs[i]);
    putchar('\n');
}

static void print_limit(const char *name, double limit, const char *unit, const char *user, const series *test) {
    printf("%-12s %9.1f %s", name, limit / 1e9, unit);
    if (test->count) printf(", of which %s uses %.0f%%", user, test->share * 100);
    putchar('\n');
}

static void print_results(const anneal_info *info, const settings *bench, const results *all) {
    const an_speed_workload *work = &bench->work;
    printf("%s, %s weights, %s (%s), %d threads, loaded in %.2f s\n", info->architecture,
           an_loading_weights_name(info->weights), info->backend, info->kernels, info->threads, info->load_s);
    printf("prompt %d, generate %d, depth %d, parallel %d\n", work->prompt, work->generate, work->depth,
           work->parallel);
    print_series("prefill_tps", &all->prefill);
    print_series("decode_tps", &all->decode);
    if (bench->no_roofline) return;
    print_limit("peak rate", all->machine.ops_per_s, "Gop/s", "prefill", &all->prefill);
    print_limit("bandwidth", all->machine.bytes_per_s, "GB/s", "decode", &all->decode);
}

static an_code measure_and_print(anneal_model *model, const anneal_info *info, const settings *bench, an_error *error) {
    results all = {0};
    if (bench->work.prompt) AN_TRY(run_test(model, info, bench, an_speed_prefill, &all.prefill, error));
    if (bench->work.generate) AN_TRY(run_test(model, info, bench, an_speed_decode, &all.decode, error));
    if (!bench->no_roofline) AN_TRY(compare_with_machine(info, &bench->work, &all, error));
    if (bench->json) return an_cli_print_json(results_json(info, bench, &all), error);
    print_results(info, bench, &all);
    return ANNEAL_OK;
}

static an_code run(an_invocation *call, an_error *error) {
    settings *bench = call->settings;
    if (!bench->work.prompt && !bench->work.generate)
        return an_command_misuse(call, "--prompt and --generate are both 0, which leaves nothing to measure", error);
    if (bench->work.depth && !bench->work.generate)
        return an_command_misuse(call, "--depth applies to decoding, which --generate 0 skips", error);
    bench->work.prefill_chunk = bench->load.prefill_chunk;
    anneal_model *model;
    AN_TRY(an_loading_open(call->operands[0], bench->load, &model, error));
    anneal_info *info;
    an_code code = anneal_describe(model, &info, error);
    if (code == ANNEAL_OK) code = measure_and_print(model, info, bench, error);
    anneal_info_free(info);
    anneal_model_free(model);
    return code;
}

static void set_defaults(void *own) {
    settings *bench = own;
    *bench =
        (settings){.load = anneal_load_defaults(), .work = {.prompt = 512, .generate = 64, .parallel = 1}, .repeat = 3};
    bench->load.no_draft = true;
    bench->load.no_prefix_cache = true;
}

const an_command an_command_bench = {
    .name = "bench",
    .summary = "measure prefill and decode speed",
    .about = "Measures tokens a second on random tokens, with no drafting or prefix reuse.\n" AN_ABOUT_MODEL,
    .syntax = {.operands = {"MODEL"},
               .required = 1,
               .groups = {{"Options", options, 0}, {"Loading", an_loading_options, offsetof(settings, load)}}},
    .settings_size = sizeof(settings),
    .set_defaults = set_defaults,
    .run = run,
};
