/* main.c: picks the subcommand. LC_NUMERIC is never set, so numbers read and print the same in every locale. */
#include <string.h>

#include "cli/core/command.h"
#include "cli/core/output.h"
#include "cli/daemon/serve.h"
#include "cli/daemon/worker.h"
#include "cli/doctor/doctor.h"
#include "cli/mil/mil.h"
#include "cli/models/bench.h"
#include "cli/models/inspect.h"
#include "cli/models/list.h"
#include "cli/models/pull.h"
#include "cli/models/tokenize.h"
#include "cli/models/validate.h"
#include "cli/run/run.h"

static const an_command *const commands[] = {
    &an_command_run,   &an_command_validate, &an_command_inspect, &an_command_pull,
    &an_command_list,  &an_command_tokenize, &an_command_bench,   &an_command_mil,
    &an_command_serve, &an_command_worker,   &an_command_doctor,  NULL,
};

static const an_command anneal = {
    .name = "anneal",
    .about = "Runs language models from their Hugging Face folders, and MIL programs.",
    .commands = commands,
    .more_help = "  --version   show the version\n",
};

int main(int argc, char **argv) {
    int status = AN_EXIT_OK;
    if (argc > 1 && strcmp(argv[1], "--version") == 0)
        printf("anneal %s\n", anneal_version());
    else
        status = an_command_main(&anneal, argc > 0 ? argv + 1 : argv);
    /* A result lost to a full disk must not pass for success. */
    if (fflush(stdout) != 0 || ferror(stdout)) {
        an_cli_say("cannot write to standard output");
        return AN_EXIT_FAILURE;
    }
    return status;
}
