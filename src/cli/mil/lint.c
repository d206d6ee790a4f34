/* lint.c: anneal mil lint. The diagnostics are the result, so they go to standard output. */
#include "cli/mil/mil.h"

static const an_option options[] = {
    {"json", NULL, "print the report as one JSON object", an_read_switch, .offset = 0},
    {0},
};

static void print_report(const an_diagnostics *list, const an_program *program) {
    an_print_diagnostics(stdout, list, program);
    size_t errors = list->errors + list->ane_errors, warnings = list->count + list->omitted - errors;
    printf("%zu error%s, %zu warning%s%s\n", errors, errors == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s",
           errors && !list->errors ? "; the errors stop only a compile for the Neural Engine" : "");
}

static an_code lint(const char *path, an_target target, bool json, an_diagnostics *list, an_error *error) {
    an_program *program;
    an_code code = an_mil_read(path, &program, list, error);
    if (code != ANNEAL_OK && (!json || !list->count)) return code;
    if (program) an_lint_program(program, target, list);
    code = list->out_of_memory ? an_no_memory(error) : json ? an_print_json(an_lint_json(list), error) : ANNEAL_OK;
    if (code == ANNEAL_OK && !json) print_report(list, program);
    an_program_free(program);
    return code;
}

int an_mil_lint_main(char **arguments) {
    bool json = false;
    an_target target = {0};
    const an_syntax syntax = {
        .command = "mil lint",
        .about = "Lists what is wrong with a program, and what the Neural Engine would refuse or get wrong.\n"
                 "Exits with 1 if there is an error.\n" AN_ABOUT_PROGRAM,
        .operands = {"PROGRAM"},
        .required = 1,
        .groups = {{"Options", options, &json}, {"Target", an_target_options, &target}},
    };
    const char *path;
    int status;
    if (!an_parse_arguments(&syntax, arguments, &path, &status)) return status;
    an_error error;
    an_diagnostics list = {0};
    status = an_exit_status(lint(path, target, json, &list, &error), &error);
    if (list.errors || list.ane_errors) status = AN_EXIT_FAILURE;
    an_diagnostics_free(&list);
    return status;
}
