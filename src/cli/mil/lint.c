#include "cli/mil/lint.h"

#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "cli/mil/program.h"
#include "service/core/reports.h"

typedef struct {
    bool json;
    an_lint_target target;
} settings;

static const an_option options[] = {
    {"json", NULL, "print the report as one JSON object", an_option_switch, .offset = offsetof(settings, json)},
    {0},
};

static void print_report(const an_diagnostics *list, const an_program *program) {
    an_cli_print_diagnostics(stdout, list, program);
    size_t errors = list->errors + list->ane_errors, warnings = list->count + list->omitted - errors;
    printf("%zu error%s, %zu warning%s%s\n", errors, errors == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s",
           errors && !list->errors ? "; the errors stop only a compile for the Neural Engine" : "");
}

/* With --json, a program that cannot be read still gives a report, if there are diagnostics to put in it. */
static an_code lint(const char *path, const settings *s, an_diagnostics *list, an_error *error) {
    an_program *program;
    an_code code = an_mil_read(path, &program, list, error);
    if (code != ANNEAL_OK && (!s->json || !list->count)) return code;
    if (program) an_lint_program(program, s->target, list);
    if (list->out_of_memory)
        code = an_no_memory(error);
    else if (s->json)
        code = an_cli_print_json(an_report_lint(list), error);
    else
        print_report(list, program);
    an_program_free(program);
    return code;
}

static an_code run(an_invocation *call, an_error *error) {
    an_diagnostics list = {0};
    an_code code = lint(call->operands[0], call->settings, &list, error);
    call->found_fault = list.errors || list.ane_errors;
    an_diagnostics_free(&list);
    return code;
}

const an_command an_command_mil_lint = {
    .name = "lint",
    .summary = "list what is wrong with a program, and what the Neural Engine would refuse",
    .about = "Lists what is wrong with a program, and what the Neural Engine would refuse or get wrong.\n"
             "Exits with 1 if there is an error.\n" AN_ABOUT_PROGRAM,
    .syntax = {.operands = {"PROGRAM"},
               .required = 1,
               .groups = {{"Options", options, 0}, {"Target", an_cli_target_options, offsetof(settings, target)}}},
    .settings_size = sizeof(settings),
    .run = run,
};
