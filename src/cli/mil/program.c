#include "cli/mil/program.h"

#include "cli/core/option.h"
#include "cli/core/output.h"

static an_code read_chip(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option;
    if ((text[0] != 'm' && text[0] != 'M') || text[1] < '1' || text[1] > '5' || text[2])
        return an_fail(error, ANNEAL_INVALID, "expected m1, m2, m3, m4 or m5");
    *(int *)field = text[1] - '0';
    return ANNEAL_OK;
}

const an_option an_cli_target_options[] = {
    {"chip", "CHIP", "m1 to m5 (default: every one of them)", read_chip, .offset = offsetof(an_lint_target, chip)},
    {"macos", "N", "the major version of macOS (default: every one)", an_option_int32,
     .offset = offsetof(an_lint_target, macos), 12, 99},
    {0},
};

void an_cli_print_diagnostics(FILE *to, const an_diagnostics *list, const an_program *program) {
    an_buffer text = {0};
    for (size_t i = 0; i < list->count; i++) an_diagnostic_print(&list->items[i], program, &text);
    if (list->omitted) an_buffer_printf(&text, "%zu more are not shown\n", list->omitted);
    if (text.length) an_cli_write(to, text.data, text.length);
    if (text.failed || list->out_of_memory) an_cli_say("out of memory: some diagnostics are missing");
    an_buffer_free(&text);
}

static an_code report_weights(const char *path, const an_diagnostics *list, const an_program *program,
                              an_error *error) {
    an_cli_print_diagnostics(stderr, list, program);
    an_code code = an_diagnostics_result(list, program, false, NULL);
    return code == ANNEAL_OK ? code : an_fail(error, code, "%s: its weights cannot be read", path);
}

an_code an_cli_open_program(const char *path, bool need_weights, an_program **out, an_error *error) {
    an_diagnostics list = {0};
    an_program *program = NULL;
    an_code code = an_mil_read(path, &program, &list, error);
    if (code == ANNEAL_OK && need_weights) code = report_weights(path, &list, program, error);
    an_diagnostics_free(&list);
    if (code != ANNEAL_OK) an_program_free(program);
    *out = code == ANNEAL_OK ? program : NULL;
    return code;
}
