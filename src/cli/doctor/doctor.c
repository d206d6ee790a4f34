#include "cli/doctor/doctor.h"

#include "backend/choices.h"
#include "backend/record.h"
#include "backend/registry.h"
#include "base/json.h"
#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "cli/doctor/checks.h"
#include "cli/doctor/child.h"
#include "cli/models/loading.h"

/* "auto" is ordered by the time for a request of this shape. */
enum { USUAL_PROMPT = 256, USUAL_REPLY = 64 };

typedef struct {
    bool json;
    int32_t requests;
    const char *only;
    anneal_load_options load;
} settings;

static const an_option options[] = {
    {"requests", "N", "requests over the three cycles (default 20)", an_option_int32,
     .offset = offsetof(settings, requests), 6, 100000},
    {"json", NULL, "print the report as one JSON object", an_option_switch, .offset = offsetof(settings, json)},
    {"in-process", "NAME", "check this backend here, as under a debugger, and write JSON to descriptor 3",
     an_option_string, .offset = offsetof(settings, only)},
    {0},
};

/* False if the report could not be written. If its descriptor is closed, as under a debugger, it goes to standard
 * output. */
static bool check_here(const settings *s, const char *folder) {
    json_t *report = an_doctor_check_backend(s->only, folder, &s->load, s->requests);
    if (!report) return false;
    bool written = json_dumpfd(report, AN_DOCTOR_REPORT_FILE, 0) == 0;
    if (!written) written = json_dumpf(report, stdout, JSON_INDENT(1)) == 0;
    json_decref(report);
    return written;
}

/* ---- The order of "auto" ---- */

static double figure(const json_t *report, const char *name) {
    return json_number_value(json_object_get(json_object_get(report, "lifecycle"), name));
}
static const char *name_of(const json_t *report) { return json_string_value(json_object_get(report, "backend")); }
static bool has_missed(const json_t *report) { return json_array_size(json_object_get(report, "misses")) > 0; }
static bool is_available(const json_t *report) { return json_is_true(json_object_get(report, "available")); }
static double usual_seconds(const json_t *report) {
    return USUAL_PROMPT / figure(report, "prefill_tps") + USUAL_REPLY / figure(report, "decode_tps");
}

/* The index of the fastest backend that passed and may be listed next, or the number of reports if there is none. */
static size_t find_fastest(const json_t *reports, const bool *listed, bool has_ane) {
    size_t count = json_array_size(reports), best = count;
    for (size_t i = 0; i < count; i++) {
        const json_t *report = json_array_get(reports, i);
        if (listed[i] || has_missed(report) || figure(report, "decode_tps") <= 0) continue;
        /* The second way of using the Neural Engine would fail as the first did. */
        if (has_ane && an_is_ane(name_of(report))) continue;
        if (best == count || usual_seconds(report) < usual_seconds(json_array_get(reports, best))) best = i;
    }
    return best;
}

/* The fastest comes first. The CPU ends the list, since what is slower would be no better to fall back on. */
static void order_backends(const json_t *reports, an_machine_record *record) {
    record->automatic[0] = '\0';
    bool listed[AN_MAX_BACKENDS] = {0}, has_ane = false;
    for (;;) {
        size_t best = find_fastest(reports, listed, has_ane);
        const char *name = name_of(json_array_get(reports, best));
        if (!name || strcmp(name, "cpu") == 0) break;
        listed[best] = true;
        if (an_is_ane(name)) has_ane = true;
        strcat(record->automatic, name);
        strcat(record->automatic, ",");
    }
    strcat(record->automatic, "cpu");
}

/* ---- The report ---- */

static const char *verdict(const json_t *report) {
    if (has_missed(report)) return "FAILED";
    return is_available(report) ? "passed" : "not available";
}

static void print_lines(const char *lead, const json_t *lines) {
    for (size_t i = 0; i < json_array_size(lines); i++)
        printf("  %s%s\n", lead, json_string_value(json_array_get(lines, i)));
}

static void print_backend(const json_t *report) {
    printf("\n%s: %s\n", name_of(report), verdict(report));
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
    const char *usual = with_model ? AN_MODEL_BACKENDS : AN_PROGRAM_BACKENDS;
    AN_TRY(an_choices_read(&choices, s->load.backend ? s->load.backend : usual, NULL, error));
    an_machine_identity id = an_machine_identify();
    if (!s->json) printf("anneal %s on %s, %s (%s)\n", anneal_version(), id.processor, id.system, id.build);
    json_t *reports = json_array();
    for (size_t i = 0; i < choices.count; i++) {
        json_t *report = an_doctor_check_in_child(choices.items[i].name, arguments);
        /* A backend that is absent is a miss only if it was asked for by name. */
        if (has_missed(report) || (s->load.backend && !is_available(report))) *passed = false;
        if (report && !s->json) print_backend(report);
        reports = an_json_push(reports, report);
        if (!reports) return an_no_memory(error);
    }
    an_machine_record record = an_machine_record_read();
    an_code code = record.out_of_memory ? an_no_memory(error) : ANNEAL_OK;
    if (code == ANNEAL_OK && with_model && !s->load.backend) {
        order_backends(reports, &record);
        code = an_machine_record_write(&record, error);
    }
    const char *automatic = record.automatic[0] ? record.automatic : "cpu";
    const char *notice = anneal_ane_notice(language());
    if (code == ANNEAL_OK && s->json)
        code = an_cli_print_json(json_pack("{s:s, s:s, s:s, s:s, s:O, s:s, s:b, s:s}", "version", anneal_version(),
                                           "processor", id.processor, "system", id.system, "build", id.build,
                                           "backends", reports, "auto", automatic, "passed", *passed, "notice", notice),
                                 error);
    if (code == ANNEAL_OK && !s->json)
        printf("\nauto means %s%s\n\n%s\n", automatic,
               record.automatic[0] ? "" : ", until anneal doctor MODEL has timed the backends", notice);
    json_decref(reports);
    return code;
}

static void set_defaults(void *own) { *(settings *)own = (settings){.requests = 20, .load = anneal_load_defaults()}; }

static an_code run(an_invocation *call, an_error *error) {
    const settings *s = call->settings;
    char *folder = NULL;
    if (call->operands[0]) AN_TRY(an_loading_find(call->operands[0], false, &folder, error));
    bool passed = true;
    an_code code = ANNEAL_OK;
    if (s->only) {
        passed = check_here(s, folder);
    } else {
        if (folder) code = anneal_validate(folder, NULL, error);
        if (code == ANNEAL_OK) code = examine(s, folder != NULL, call->arguments, &passed, error);
    }
    free(folder);
    call->found_fault = !passed;
    return code;
}

const an_command an_command_doctor = {
    .name = "doctor",
    .summary = "find out what this machine can run, and why not",
    .about = "Says what this machine can run, and why not. With a model it loads, generates and unloads on each "
             "backend,\n"
             "compares with the CPU, and sets what --backend auto means. Exits with 1 on a miss.\n" AN_ABOUT_MODEL,
    .syntax = {.operands = {"MODEL"},
               .groups = {{"Options", options, 0}, {"Loading", an_loading_options, offsetof(settings, load)}}},
    .settings_size = sizeof(settings),
    .set_defaults = set_defaults,
    .run = run,
};
