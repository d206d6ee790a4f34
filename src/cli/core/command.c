#include "cli/core/command.h"

#include <string.h>

#include "cli/core/output.h"
#include "cli/core/syntax.h"

/* What is typed to reach a command, such as "anneal mil run". */
typedef struct {
    char text[64];
} path;

an_code an_command_misuse(an_invocation *call, const char *complaint, an_error *error) {
    call->misused = true;
    return an_fail(error, ANNEAL_INVALID, "%s", complaint);
}

/* ---- A command that does something ---- */

static an_code parse_and_run(an_invocation *call, const path *typed, an_error *error) {
    const an_command *command = call->command;
    bool help = false;
    an_code code = an_syntax_parse(&command->syntax, call->arguments, call->settings, call->operands, &help, error);
    if (code == ANNEAL_INVALID) call->misused = true;
    AN_TRY(code);
    if (!help) return command->run(call, error);
    an_syntax_print_help(&command->syntax, typed->text, command->about);
    return ANNEAL_OK;
}

static an_code invoke(an_invocation *call, const path *typed, an_error *error) {
    const an_command *command = call->command;
    if (!call->settings || !call->operands) return an_no_memory(error);
    if (command->set_defaults) command->set_defaults(call->settings);
    an_code code = parse_and_run(call, typed, error);
    if (command->free_settings) command->free_settings(call->settings);
    return code;
}

static int run(const an_command *command, const path *typed, char **arguments) {
    size_t count = 0;
    while (arguments[count]) count++;
    an_invocation call = {.command = command,
                          .arguments = arguments,
                          .operands = calloc(an_max(count, AN_SYNTAX_MAX_OPERANDS) + 1, sizeof *call.operands),
                          .settings = calloc(1, command->settings_size)};
    an_error error;
    an_code code = invoke(&call, typed, &error);
    free(call.operands);
    free(call.settings);
    if (code == ANNEAL_OK) return call.found_fault ? AN_EXIT_FAILURE : AN_EXIT_OK;
    if (call.misused) {
        an_cli_say("%s\nTry '%s --help'.", error.message, typed->text);
        return AN_EXIT_USAGE;
    }
    an_cli_say("%s", error.message);
    return AN_EXIT_FAILURE;
}

/* ---- A command that picks another ---- */

static void print_commands(const an_command *parent, const path *typed, FILE *to) {
    (void)fprintf(to, "Usage: %s COMMAND [ARGUMENTS]\n\n%s\n\nCommands:\n", typed->text, parent->about);
    for (const an_command *const *command = parent->commands; *command; command++)
        (void)fprintf(to, "  %-12s%s\n", (*command)->name, (*command)->summary);
    (void)fprintf(to, "\nOptions:\n  --help      show this, or after a command, its own options\n%s",
                  parent->more_help ? parent->more_help : "");
}

static int dispatch(const an_command *command, path typed, char **arguments) {
    size_t used = strlen(typed.text);
    (void)snprintf(typed.text + used, sizeof typed.text - used, "%s%s", used ? " " : "", command->name);
    if (!command->commands) return run(command, &typed, arguments);
    const char *name = arguments[0];
    if (!name) {
        print_commands(command, &typed, stderr);
        return AN_EXIT_USAGE;
    }
    for (const an_command *const *next = command->commands; *next; next++)
        if (strcmp(name, (*next)->name) == 0) return dispatch(*next, typed, arguments + 1);
    if (an_syntax_asks_for_help(name)) {
        print_commands(command, &typed, stdout);
        return AN_EXIT_OK;
    }
    an_cli_say("unknown command '%s'; '%s --help' lists them", name, typed.text);
    return AN_EXIT_USAGE;
}

int an_command_main(const an_command *command, char **arguments) { return dispatch(command, (path){""}, arguments); }
