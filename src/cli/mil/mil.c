/* mil.c: anneal mil, which picks a subcommand of its own. */
#include "cli/mil/mil.h"

static an_code read_chip(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option;
    if ((text[0] | 0x20) != 'm' || text[1] < '1' || text[1] > '5' || text[2])
        return an_fail(error, ANNEAL_INVALID, "expected m1, m2, m3, m4 or m5");
    *(int *)field = text[1] - '0';
    return ANNEAL_OK;
}

const an_option an_target_options[] = {
    {"chip", "CHIP", "m1 to m5 (default: every one of them)", read_chip, .offset = offsetof(an_target, chip)},
    {"macos", "N", "the major version of macOS (default: every one)", an_read_int32, offsetof(an_target, macos), 12,
     99},
    {0},
};

void an_print_diagnostics(FILE *to, const an_diagnostics *list, const an_program *program) {
    an_buffer text = {0};
    for (size_t i = 0; i < list->count; i++) an_diagnostic_print(&list->items[i], program, &text);
    if (list->omitted) an_buffer_printf(&text, "%zu more are not shown\n", list->omitted);
    if (text.length) an_write_text(to, text.data, text.length);
    if (text.failed || list->out_of_memory) an_say("out of memory: some diagnostics are missing");
    an_buffer_free(&text);
}

static an_code report_weights(const char *path, const an_diagnostics *list, const an_program *program,
                              an_error *error) {
    an_print_diagnostics(stderr, list, program);
    an_code code = an_diagnostics_result(list, program, false, NULL);
    return code == ANNEAL_OK ? code : an_fail(error, code, "%s: its weights cannot be read", path);
}

an_code an_open_program(const char *path, bool need_weights, an_program **out, an_error *error) {
    an_diagnostics list = {0};
    an_program *program = NULL;
    an_code code = an_mil_read(path, &program, &list, error);
    if (code == ANNEAL_OK && need_weights) code = report_weights(path, &list, program, error);
    an_diagnostics_free(&list);
    if (code != ANNEAL_OK) an_program_free(program);
    *out = code == ANNEAL_OK ? program : NULL;
    return code;
}

int an_mil_main(char **arguments) {
    static const an_command commands[] = {
        {"lint", an_mil_lint_main, "list what is wrong with a program, and what the Neural Engine would refuse"},
        {"fmt", an_mil_fmt_main, "print a program as MIL text"},
        {"port", an_mil_port_main, "rewrite a program for an older or newer system"},
        {"show", an_mil_show_main, "summarise a program, or draw its graph"},
        {"run", an_mil_run_main, "evaluate a program on .npy files"},
        {"bench", an_mil_bench_main, "measure how long an evaluation takes"},
        {0},
    };
    static const an_command_set set = {
        .name = "anneal mil",
        .about = "Reads, checks, ports and runs programs in MIL, the Neural Engine's language.\n" AN_ABOUT_PROGRAM,
        .commands = commands,
    };
    return an_dispatch(&set, arguments);
}
