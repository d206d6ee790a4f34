#include "cli/models/validate.h"

#include <inttypes.h>

#include "cli/core/option.h"
#include "cli/core/output.h"
#include "cli/models/loading.h"
#include "cli/models/report.h"

typedef struct {
    bool json;
} settings;

static const an_option options[] = {
    {"json", NULL, "print the report as one JSON object", an_option_switch, .offset = offsetof(settings, json)},
    {0},
};

static json_t *report_json(const anneal_report *report, const char *folder) {
    json_t *problems = json_array();
    for (size_t i = 0; i < report->problem_count; i++)
        problems = an_json_push(problems, an_report_problem_json(report->problems[i]));
    return json_pack("{s:b, s:s, s:s, s:I, s:o}", "valid", report->error_count == 0, "path", folder, "architecture",
                     report->architecture, "parameters", (json_int_t)report->parameters, "problems", problems);
}

static void print_report(const anneal_report *report, const char *model) {
    for (size_t i = 0; i < report->problem_count; i++) an_report_print_problem(stdout, report->problems[i]);
    if (report->error_count == 0)
        printf("%s is valid: %s, %" PRIu64 " parameters\n", model, report->architecture, report->parameters);
}

static an_code run(an_invocation *call, an_error *error) {
    const char *model = call->operands[0];
    bool json = ((const settings *)call->settings)->json;
    char *folder;
    AN_TRY(an_loading_find(model, false, &folder, error));
    anneal_report *report;
    an_code code = anneal_validate(folder, &report, error);
    if (report && !json) print_report(report, model);
    if (report && json && an_cli_print_json(report_json(report, folder), error) != ANNEAL_OK) code = error->code;
    anneal_report_free(report);
    free(folder);
    return code;
}

const an_command an_command_validate = {
    .name = "validate",
    .summary = "check a model's folder and list every problem",
    .about = "Checks a model without loading it, and lists every problem. Exits with 1 if it would not "
             "load.\n" AN_ABOUT_MODEL,
    .syntax = {.operands = {"MODEL"}, .required = 1, .groups = {{"Options", options, 0}}},
    .settings_size = sizeof(settings),
    .run = run,
};
