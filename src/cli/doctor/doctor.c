/* doctor.c: anneal doctor. Each backend is checked by this same program, started again, so that a crash is a finding.
 */
#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/choices.h"
#include "backend/record.h"
#include "base/json.h"
#include "base/process.h"
#include "cli/commands.h"
#include "cli/doctor/checks.h"
#include "cli/loading.h"

extern char **environ;

/* "auto" is ordered by the time for a request of this shape. */
enum { USUAL_PROMPT = 256, USUAL_REPLY = 64, REPORT_FILE = 3 };

typedef struct {
    bool json;
    int32_t requests;
    const char *only;
    anneal_load_options load;
} settings;

static const an_option options[] = {
    {"requests", "N", "requests over the three cycles (default 20)", an_read_int32, offsetof(settings, requests), 6,
     100000},
    {"json", NULL, "print the report as one JSON object", an_read_switch, .offset = offsetof(settings, json)},
    {"in-process", "NAME", "check this backend here, as under a debugger, and write JSON to descriptor 3",
     an_read_string, .offset = offsetof(settings, only)},
    {0},
};

/* ---- One backend ---- */

static int check_here(const settings *s, const char *folder) {
    json_t *report = an_check_backend(s->only, folder, &s->load, s->requests);
    bool written =
        report && (json_dumpfd(report, REPORT_FILE, 0) == 0 || json_dumpf(report, stdout, JSON_INDENT(1)) == 0);
    json_decref(report);
    return written ? AN_EXIT_OK : AN_EXIT_FAILURE;
}

/* Apple's libraries may print, so the report has a descriptor of its own, and their output goes to standard error. */
static int run_child(char **command, an_buffer *report, int *status) {
    int ends[2];
    if (pipe(ends) != 0) return errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], REPORT_FILE);
    pid_t child;
    int failure = posix_spawn(&child, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    char part[4096];
    for (ssize_t got; (got = read(ends[0], part, sizeof part)) > 0 || (got < 0 && errno == EINTR);)
        an_buffer_add(report, part, got > 0 ? (size_t)got : 0);
    close(ends[0]);
    while (!failure && waitpid(child, status, 0) < 0 && errno == EINTR) continue;
    return failure;
}

static json_t *check_apart(const char *backend, char **arguments) {
    size_t count = 0;
    while (arguments[count]) count++;
    an_own_path self = an_program_path();
    char **command = calloc(count + 5, sizeof *command);
    if (!command) return NULL;
    memcpy(command, (char *[]){self.text, "doctor", "--in-process", (char *)backend}, 4 * sizeof *command);
    memcpy(command + 4, arguments, count * sizeof *command);
    an_buffer text = {0};
    int status = 0, failure = run_child(command, &text, &status);
    json_t *report = NULL;
    if (!failure && status == 0 && text.length)
        (void)an_json_parse(text.data, text.length, 0, &report, &(json_error_t){0});
    an_buffer_free(&text);
    free(command);
    if (report) return report;
    json_t *miss = failure               ? json_sprintf("the check could not start: %s", strerror(failure))
                   : WIFSIGNALED(status) ? json_sprintf("the check crashed: %s", strsignal(WTERMSIG(status)))
                                         : json_sprintf("the check ended with status %d", WEXITSTATUS(status));
    return json_pack("{s:s, s:b, s:[], s:[o]}", "backend", backend, "available", true, "notes", "misses", miss);
}

/* ---- All of them ---- */

static double figure(const json_t *report, const char *name) {
    return json_number_value(json_object_get(json_object_get(report, "lifecycle"), name));
}
static const char *name_of(const json_t *report) { return json_string_value(json_object_get(report, "backend")); }
static bool has_missed(const json_t *report) { return json_array_size(json_object_get(report, "misses")) > 0; }
static bool is_available(const json_t *report) { return json_is_true(json_object_get(report, "available")); }
static double usual_seconds(const json_t *report) {
    return USUAL_PROMPT / figure(report, "prefill_tps") + USUAL_REPLY / figure(report, "decode_tps");
}

/* The fastest first. The CPU ends the list, since what is slower would be no better to fall back on; and the second way
 * of using the Neural Engine would fail as the first did. */
static void order_backends(const json_t *reports, an_record *record) {
    record->automatic[0] = '\0';
    bool listed[AN_MAX_BACKENDS] = {0}, has_ane = false;
    for (;;) {
        const json_t *best = NULL;
        size_t chosen = 0;
        for (size_t i = 0; i < json_array_size(reports); i++) {
            const json_t *report = json_array_get(reports, i);
            if (listed[i] || has_missed(report) || figure(report, "decode_tps") <= 0 ||
                (has_ane && an_is_ane(name_of(report))))
                continue;
            if (!best || usual_seconds(report) < usual_seconds(best)) best = report, chosen = i;
        }
        if (!best || strcmp(name_of(best), "cpu") == 0) break;
        listed[chosen] = true;
        has_ane |= an_is_ane(name_of(best));
        strcat(strcat(record->automatic, name_of(best)), ",");
    }
    strcat(record->automatic, "cpu");
}

static void print_lines(const char *lead, const json_t *lines) {
    for (size_t i = 0; i < json_array_size(lines); i++)
        printf("  %s%s\n", lead, json_string_value(json_array_get(lines, i)));
}

static void print_backend(const json_t *report) {
    printf("\n%s: %s\n", name_of(report),
           has_missed(report)     ? "FAILED"
           : is_available(report) ? "passed"
                                  : "not available");
    print_lines("", json_object_get(report, "notes"));
    if (json_object_get(report, "lifecycle")) {
        printf("  %.0f requests over three loads, one of them cancelled; log-probabilities within %.3f of the CPU's\n",
               figure(report, "requests"), figure(report, "logprob_difference"));
        printf("  load %.2f s, prefill %.1f tokens/s, decode %.1f tokens/s\n", figure(report, "load_s"),
               figure(report, "prefill_tps"), figure(report, "decode_tps"));
        printf("  memory: %+.0f KiB within a cycle, %+.1f MiB across them; each unload returned %.0f MiB or more, of "
               "%.0f MiB of weights\n",
               figure(report, "growth_within_cycle") / 1024, figure(report, "growth_across_cycles") / 0x1p20,
               figure(report, "least_returned") / 0x1p20, figure(report, "weight_bytes") / 0x1p20);
    }
    print_lines("miss: ", json_object_get(report, "misses"));
    (void)fflush(stdout);
}

static const char *language(void) {
    static const char *const names[] = {"LC_ALL", "LC_MESSAGES", "LANG"};
    for (size_t i = 0; i < AN_COUNT(names); i++) {
        const char *value = getenv(names[i]);
        if (value && *value) return value;
    }
    return NULL;
}

static an_code examine(const settings *s, bool with_model, char **arguments, bool *passed, an_error *error) {
    an_choices choices = {0};
    AN_TRY(an_choices_read(&choices,
                           s->load.backend ? s->load.backend
                           : with_model    ? "cpu,mlx,ane,ane-prefill"
                                           : "cpu,mlx,ane",
                           NULL, error));
    an_identity id = an_identify();
    if (!s->json) printf("anneal %s on %s, %s (%s)\n", anneal_version(), id.processor, id.system, id.build);
    json_t *reports = json_array();
    for (size_t i = 0; reports && i < choices.count; i++) {
        json_t *report = check_apart(choices.items[i].name, arguments);
        *passed &= !has_missed(report) && (is_available(report) || !s->load.backend);
        if (report && !s->json) print_backend(report);
        reports = an_json_push(reports, report);
    }
    an_record record = an_record_read();
    an_code code = reports && !record.out_of_memory ? ANNEAL_OK : an_no_memory(error);
    if (code == ANNEAL_OK && with_model && !s->load.backend) {
        order_backends(reports, &record);
        code = an_record_write(&record, error);
    }
    const char *automatic = record.automatic[0] ? record.automatic : "cpu", *notice = anneal_ane_notice(language());
    if (code == ANNEAL_OK && s->json)
        code = an_print_json(json_pack("{s:s, s:s, s:s, s:s, s:O, s:s, s:b, s:s}", "version", anneal_version(),
                                       "processor", id.processor, "system", id.system, "build", id.build, "backends",
                                       reports, "auto", automatic, "passed", *passed, "notice", notice),
                             error);
    if (code == ANNEAL_OK && !s->json)
        printf("\nauto means %s%s\n\n%s\n", automatic,
               record.automatic[0] ? "" : ", until anneal doctor MODEL has timed the backends", notice);
    json_decref(reports);
    return code;
}

int an_doctor_main(char **arguments) {
    settings s = {.requests = 20, .load = anneal_load_defaults()};
    const an_syntax syntax = {
        .command = "doctor",
        .about = "Says what this machine can run, and why not. With a model it loads, generates and unloads on each "
                 "backend,\n"
                 "compares with the CPU, and sets what --backend auto means. Exits with 1 on a miss.\n" AN_ABOUT_MODEL,
        .operands = {"MODEL"},
        .groups = {{"Options", options, &s}, {"Loading", an_loading_options, &s.load}},
    };
    const char *model = NULL;
    int status;
    if (!an_parse_arguments(&syntax, arguments, &model, &status)) return status;
    an_error error;
    char *folder = NULL;
    bool passed = true;
    an_code code = model ? an_find_model(model, false, &folder, &error) : ANNEAL_OK;
    if (code == ANNEAL_OK && folder && !s.only) code = anneal_validate(folder, NULL, &error);
    if (code == ANNEAL_OK && s.only) passed = check_here(&s, folder) == AN_EXIT_OK;
    if (code == ANNEAL_OK && !s.only) code = examine(&s, model != NULL, arguments, &passed, &error);
    free(folder);
    return code == ANNEAL_OK && !passed ? AN_EXIT_FAILURE : an_exit_status(code, &error);
}
