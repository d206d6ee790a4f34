#include "cli/models/validate.h"

#include <inttypes.h>
#include <string.h>

#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "cli/models/loading.h"

typedef struct {
    bool json;
} settings;

static const an_option options[] = {
    {"json", NULL, "print the report as one JSON object", an_option_switch, .offset = offsetof(settings, json)},
    {0},
};

static const char *severity(const anneal_problem *problem) { return problem->code == ANNEAL_OK ? "warning" : "error"; }

static json_t *report_json(const anneal_report *report, const char *folder) {
    json_t *problems = json_array();
    for (size_t i = 0; i < report->problem_count; i++) {
        const anneal_problem *problem = report->problems[i];
        problems = an_json_push(problems, json_pack("{s:s, s:s, s:s}", "severity", severity(problem), "file",
                                                    problem->file, "message", problem->message));
    }
    return json_pack("{s:b, s:s, s:s, s:I, s:o}", "valid", report->error_count == 0, "path", folder, "architecture",
                     report->architecture, "parameters", (json_int_t)report->parameters, "problems", problems);
}

static void print_report(const anneal_report *report, const char *model) {
    for (size_t i = 0; i < report->problem_count; i++) {
        const anneal_problem *problem = report->problems[i];
        const char *parts[] = {severity(problem), ": ", problem->file, ": ", problem->message, "\n"};
        for (size_t part = 0; part < AN_COUNT(parts); part++) an_cli_write(stdout, parts[part], strlen(parts[part]));
    }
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
