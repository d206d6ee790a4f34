#include "cli/mil/bench.h"

#include "base/clock.h"
#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/mil/evaluation.h"
#include "cli/mil/program.h"

enum { MOST_RUNS = 1000000 };

typedef struct {
    int32_t repeat;
    float seconds;
    an_cli_evaluation evaluation;
} settings;

static const an_option options[] = {
    {"seconds", "S", "how long to keep evaluating (default 1)", an_option_float, .offset = offsetof(settings, seconds),
     0, 3600},
    {"repeat", "N", "evaluate this many times instead", an_option_int32, .offset = offsetof(settings, repeat), 1,
     MOST_RUNS},
    {0},
};

static an_code time_one(const an_cli_evaluation *evaluation, double *seconds, an_error *error) {
    anneal_outputs *outputs;
    double began = an_now();
    AN_TRY(an_cli_evaluation_run(evaluation, &outputs, error));
    anneal_outputs_free(outputs);
    *seconds = an_now() - began;
    return ANNEAL_OK;
}

static an_code measure(const an_cli_evaluation *evaluation, const settings *s, double *times, an_error *error) {
    double first;
    AN_TRY(time_one(evaluation, &first, error));
    size_t runs = 0;
    double end = an_now() + s->seconds;
    do {
        AN_TRY(time_one(evaluation, &times[runs], error));
        runs++;
    } while (s->repeat ? runs < (size_t)s->repeat : runs < MOST_RUNS && an_now() < end);
    an_sort_times(times, runs);
    double median = times[runs / 2], slow = times[runs * 9 / 10];
    if (evaluation->json)
        return an_cli_evaluation_print_json(evaluation,
                                            json_pack("{s:f, s:I, s:f, s:f, s:f}", "first_s", first, "runs",
                                                      (json_int_t)runs, "min_s", times[0], "median_s", median, "p90_s",
                                                      slow),
                                            error);
    printf("%s on %s, %s kernels, %d threads\n", evaluation->info->function, evaluation->info->backend,
           evaluation->info->kernels, evaluation->info->threads);
    printf("compile %.3f ms, first evaluation %.3f ms\n", 1e3 * evaluation->compile_s, 1e3 * first);
    printf("%zu more: median %.4f ms, fastest %.4f ms, 90%% within %.4f ms\n", runs, 1e3 * median, 1e3 * times[0],
           1e3 * slow);
    return ANNEAL_OK;
}

static void set_defaults(void *own) {
    *(settings *)own = (settings){.seconds = 1, .evaluation = an_cli_evaluation_defaults()};
}

static void free_settings(void *own) { an_cli_evaluation_free(&((settings *)own)->evaluation); }

static an_code run(an_invocation *call, an_error *error) {
    settings *s = call->settings;
    AN_TRY(an_cli_evaluation_prepare(&s->evaluation, call->operands[0], true, error));
    double *times = malloc(MOST_RUNS * sizeof *times);
    an_code code = times ? measure(&s->evaluation, s, times, error) : an_no_memory(error);
    free(times);
    return code;
}

const an_command an_command_mil_bench = {
    .name = "bench",
    .summary = "measure how long an evaluation takes",
    .about = "Measures how long an evaluation takes. Inputs that are not given are made up, at their default "
             "shapes.\n" AN_ABOUT_PROGRAM,
    .syntax = {.operands = {"PROGRAM"},
               .required = 1,
               .groups = {{"Options", options, 0},
                          {"Program", an_cli_evaluation_options, offsetof(settings, evaluation)}}},
    .settings_size = sizeof(settings),
    .set_defaults = set_defaults,
    .free_settings = free_settings,
    .run = run,
};
