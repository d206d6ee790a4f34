/* main.c: picks the subcommand. LC_NUMERIC is never set, so numbers read and print the same in every locale. */
#include <string.h>

#include "cli/commands.h"
#include "cli/console.h"

static const an_command commands[] = {
    {"run", an_run_main, "answer a prompt, or chat on a terminal"},
    {"validate", an_validate_main, "check a model's folder and list every problem"},
    {"pull", an_pull_main, "download a model into the Hugging Face cache"},
    {"list", an_list_main, "show the usable models in the cache"},
    {"tokenize", an_tokenize_main, "print the token ids of standard input"},
    {"bench", an_bench_main, "measure prefill and decode speed"},
    {"mil", an_mil_main, "check, port and run MIL programs"},
    {"serve", an_serve_main, "share this machine over HTTP"},
    {"worker", an_worker_main, "lend this machine to a fleet, or as a remote backend"},
    {"doctor", an_doctor_main, "find out what this machine can run, and why not"},
    {0},
};

static const an_command_set set = {
    .name = "anneal",
    .about = "Runs language models from their Hugging Face folders, and MIL programs.",
    .commands = commands,
    .more_options = "  --version   show the version\n",
};

int main(int argc, char **argv) {
    int status = AN_EXIT_OK;
    if (argc > 1 && strcmp(argv[1], "--version") == 0)
        printf("anneal %s\n", anneal_version());
    else
        status = an_dispatch(&set, argv + (argc > 0));
    /* A result lost to a full disk must not pass for success. */
    if (fflush(stdout) != 0 || ferror(stdout)) {
        an_say("cannot write to standard output");
        return AN_EXIT_FAILURE;
    }
    return status;
}
