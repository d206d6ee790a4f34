/* pull.c: anneal pull. */
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "cli/progress.h"

static const an_option options[] = {
    {"json", NULL, "print the name and the folder as one JSON object", an_read_switch, .offset = 0},
    {0},
};

static an_code pull(const char *name, bool json, an_error *error) {
    an_progress progress = {0};
    an_hub_options hub = an_progress_downloads(&progress);
    char *folder;
    an_code code = an_hub_pull(name, &hub, &folder, error);
    an_progress_end(&progress);
    if (code != ANNEAL_OK) return code;
    if (json)
        code = an_print_json(json_pack("{s:s, s:s}", "name", name, "path", folder), error);
    else
        puts(folder);
    free(folder);
    return code;
}

int an_pull_main(char **arguments) {
    bool json = false;
    const an_syntax syntax = {
        .command = "pull",
        .about = "Downloads MODEL (org/name[@revision]) into the Hugging Face cache, and prints its folder.\n"
                 "A model that is already there is brought up to date, and damaged files are fetched again.",
        .operands = {"MODEL"},
        .required = 1,
        .groups = {{"Options", options, &json}},
    };
    const char *name;
    int status;
    if (!an_parse_arguments(&syntax, arguments, &name, &status)) return status;
    an_error error;
    return an_exit_status(pull(name, json, &error), &error);
}
