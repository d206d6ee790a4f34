#include "cli/models/pull.h"

#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "cli/core/progress.h"

typedef struct {
    bool json;
} settings;

static const an_option options[] = {
    {"json", NULL, "print the name and the folder as one JSON object", an_option_switch,
     .offset = offsetof(settings, json)},
    {0},
};

static an_code run(an_invocation *call, an_error *error) {
    const char *name = call->operands[0];
    const settings *s = call->settings;
    an_progress progress = {0};
    an_hub_options hub = an_progress_downloads(&progress);
    char *folder;
    an_code code = an_hub_pull(name, &hub, &folder, error);
    an_progress_end(&progress);
    if (code != ANNEAL_OK) return code;
    if (s->json)
        code = an_cli_print_json(json_pack("{s:s, s:s}", "name", name, "path", folder), error);
    else
        puts(folder);
    free(folder);
    return code;
}

const an_command an_command_pull = {
    .name = "pull",
    .summary = "download a model into the Hugging Face cache",
    .about = "Downloads MODEL (org/name[@revision]) into the Hugging Face cache, and prints its folder.\n"
             "A model that is already there is brought up to date, and damaged files are fetched again.",
    .syntax = {.operands = {"MODEL"}, .required = 1, .groups = {{"Options", options, 0}}},
    .settings_size = sizeof(settings),
    .run = run,
};
