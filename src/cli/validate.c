/* validate.c: anneal validate. The problems are the result, so they go to standard output. */
#include <inttypes.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/loading.h"

static const an_option options[] = {
    {"json", NULL, "print the report as one JSON object", an_read_switch, .offset = 0},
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
        for (size_t part = 0; part < AN_COUNT(parts); part++) an_write_text(stdout, parts[part], strlen(parts[part]));
    }
    if (report->error_count == 0)
        printf("%s is valid: %s, %" PRIu64 " parameters\n", model, report->architecture, report->parameters);
}

static an_code validate(const char *model, bool json, an_error *error) {
    char *folder;
    AN_TRY(an_find_model(model, false, &folder, error));
    anneal_report *report;
    an_code code = anneal_validate(folder, &report, error);
    if (report && !json) print_report(report, model);
    if (report && json && an_print_json(report_json(report, folder), error) != ANNEAL_OK) code = error->code;
    anneal_report_free(report);
    free(folder);
    return code;
}

int an_validate_main(char **arguments) {
    bool json = false;
    const an_syntax syntax = {
        .command = "validate",
        .about = "Checks a model without loading it, and lists every problem. Exits with 1 if it would not "
                 "load.\n" AN_ABOUT_MODEL,
        .operands = {"MODEL"},
        .required = 1,
        .groups = {{"Options", options, &json}},
    };
    const char *model;
    int status;
    if (!an_parse_arguments(&syntax, arguments, &model, &status)) return status;
    an_error error;
    return an_exit_status(validate(model, json, &error), &error);
}
