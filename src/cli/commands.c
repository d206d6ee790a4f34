#include "cli/commands.h"

#include <string.h>

#include "cli/console.h"

static void print_help(const an_command_set *set, FILE *to) {
    (void)fprintf(to, "Usage: %s COMMAND [ARGUMENTS]\n\n%s\n\nCommands:\n", set->name, set->about);
    for (const an_command *command = set->commands; command->name; command++)
        (void)fprintf(to, "  %-12s%s\n", command->name, command->summary);
    (void)fprintf(to, "\nOptions:\n  --help      show this, or after a command, its own options\n%s",
                  set->more_options ? set->more_options : "");
}

int an_dispatch(const an_command_set *set, char **arguments) {
    const char *name = arguments[0];
    if (!name) {
        print_help(set, stderr);
        return AN_EXIT_USAGE;
    }
    for (const an_command *command = set->commands; command->name; command++)
        if (strcmp(name, command->name) == 0) return command->main(arguments + 1);
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0) {
        print_help(set, stdout);
        return AN_EXIT_OK;
    }
    an_say("unknown command '%s'; '%s --help' lists them", name, set->name);
    return AN_EXIT_USAGE;
}
