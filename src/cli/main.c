/* main.c: picks the subcommand. LC_NUMERIC is never set, so numbers read and print the same in every locale. */
#include <string.h>

#include "cli/commands.h"
#include "cli/console.h"

static const struct {
    const char *name;
    int (*main)(char **arguments);
    const char *summary;
} commands[] = {
    {"run", an_run_main, "answer a prompt, or chat on a terminal"},
    {"validate", an_validate_main, "check a model's folder and list every problem"},
    {"pull", an_pull_main, "download a model into the Hugging Face cache"},
    {"list", an_list_main, "show the usable models in the cache"},
    {"tokenize", an_tokenize_main, "print the token ids of standard input"},
    {"bench", an_bench_main, "measure prefill and decode speed"},
};

static void print_help(FILE *to) {
    (void)fputs("Usage: anneal COMMAND [ARGUMENTS]\n\nRuns language models from their Hugging Face folders.\n\n"
                "Commands:\n",
                to);
    for (size_t i = 0; i < AN_COUNT(commands); i++)
        (void)fprintf(to, "  %-12s%s\n", commands[i].name, commands[i].summary);
    (void)fputs("\nOptions:\n  --help      show this, or after a command, its own options\n"
                "  --version   show the version\n",
                to);
}

static int dispatch(const char *name, char **arguments) {
    for (size_t i = 0; i < AN_COUNT(commands); i++)
        if (strcmp(name, commands[i].name) == 0) return commands[i].main(arguments);
    if (strcmp(name, "--version") == 0) {
        printf("anneal %s\n", anneal_version());
        return AN_EXIT_OK;
    }
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0) {
        print_help(stdout);
        return AN_EXIT_OK;
    }
    an_say("unknown command '%s'; 'anneal --help' lists them", name);
    return AN_EXIT_USAGE;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return AN_EXIT_USAGE;
    }
    int status = dispatch(argv[1], argv + 2);
    /* A result lost to a full disk must not pass for success. */
    if (fflush(stdout) != 0 || ferror(stdout)) {
        an_say("cannot write to standard output");
        return AN_EXIT_FAILURE;
    }
    return status;
}
