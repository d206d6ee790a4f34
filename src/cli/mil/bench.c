/* bench.c: anneal mil bench. An evaluation is timed as a caller of anneal.h sees it, with its copies in and out. */
#include "base/clock.h"
#include "cli/mil/job.h"

enum { MOST_RUNS = 1000000 };

typedef struct {
    int32_t repeat;
    float seconds;
} settings;

static const an_option options[] = {
    {"seconds", "S", "how long to keep evaluating (default 1)", an_read_float, offsetof(settings, seconds), 0, 3600},
    {"repeat", "N", "evaluate this many times instead", an_read_int32, offsetof(settings, repeat), 1, MOST_RUNS},
    {0},
};

static an_code time_one(const an_job *job, double *seconds, an_error *error) {
    anneal_outputs *outputs;
    double began = an_now();
    AN_TRY(an_job_evaluate(job, &outputs, error));
    anneal_outputs_free(outputs);
    *seconds = an_now() - began;
    return ANNEAL_OK;
}

static an_code measure(const an_job *job, const settings *s, double *times, an_error *error) {
    double first;
    AN_TRY(time_one(job, &first, error));
    size_t runs = 0;
    double end = an_now() + s->seconds;
    do AN_TRY(time_one(job, &times[runs++], error));
    while (s->repeat ? runs < (size_t)s->repeat : runs < MOST_RUNS && an_now() < end);
    an_sort_times(times, runs);
    double median = times[runs / 2], slow = times[runs * 9 / 10];
    if (job->json)
        return an_job_print_json(job,
                                 json_pack("{s:f, s:I, s:f, s:f, s:f}", "first_s", first, "runs", (json_int_t)runs,
                                           "min_s", times[0], "median_s", median, "p90_s", slow),
                                 error);
    printf("%s on %s, %s kernels, %d threads\n", job->info->function, job->info->backend, job->info->kernels,
           job->info->threads);
    printf("compile %.3f ms, first evaluation %.3f ms\n", 1e3 * job->compile_s, 1e3 * first);
    printf("%zu more: median %.4f ms, fastest %.4f ms, 90%% within %.4f ms\n", runs, 1e3 * median, 1e3 * times[0],
           1e3 * slow);
    return ANNEAL_OK;
}

static an_code bench(an_job *job, const settings *s, const char *path, an_error *error) {
    AN_TRY(an_job_start(job, path, true, error));
    double *times = malloc(MOST_RUNS * sizeof *times);
    an_code code = times ? measure(job, s, times, error) : an_no_memory(error);
    free(times);
    return code;
}

int an_mil_bench_main(char **arguments) {
    an_job job = an_job_new();
    settings s = {.seconds = 1};
    const an_syntax syntax = {
        .command = "mil bench",
        .about = "Measures how long an evaluation takes. Inputs that are not given are made up, at their default "
                 "shapes.\n" AN_ABOUT_PROGRAM,
        .operands = {"PROGRAM"},
        .required = 1,
        .groups = {{"Options", options, &s}, {"Program", an_job_options, &job}},
    };
    const char *path;
    int status;
    an_error error;
    if (an_parse_arguments(&syntax, arguments, &path, &status))
        status = an_exit_status(bench(&job, &s, path, &error), &error);
    an_job_free(&job);
    return status;
}
