#include "cli/models/list.h"

#include <string.h>

#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "hub/hub.h"

typedef struct {
    bool json;
} settings;

static const an_option options[] = {
    {"json", NULL, "print the list as one JSON object", an_option_switch, .offset = offsetof(settings, json)},
    {0},
};

static json_t *models_json(const an_hub_models *models) {
    json_t *all = json_array();
    for (size_t i = 0; i < models->count; i++) {
        const an_hub_model *model = &models->items[i];
        all =
            an_json_push(all, json_pack("{s:s, s:s, s:s, s:s, s:I, s:I}", "name", model->name, "commit", model->commit,
                                        "path", model->folder, "architecture", model->architecture, "parameters",
                                        (json_int_t)model->parameters, "bytes", (json_int_t)model->bytes));
    }
    return json_pack("{s:o}", "models", all);
}

static void print_table(const an_hub_models *models) {
    if (models->count == 0) {
        an_cli_say("the cache holds no usable model; 'anneal pull org/name' downloads one");
        return;
    }
    size_t name_width = strlen("NAME"), architecture_width = strlen("ARCHITECTURE");
    for (size_t i = 0; i < models->count; i++) {
        name_width = an_max(name_width, strlen(models->items[i].name));
        architecture_width = an_max(architecture_width, strlen(models->items[i].architecture));
    }
    printf("%-*s  %-*s  %10s  %9s\n", (int)name_width, "NAME", (int)architecture_width, "ARCHITECTURE", "PARAMETERS",
           "SIZE");
    for (size_t i = 0; i < models->count; i++) {
        const an_hub_model *model = &models->items[i];
        printf("%-*s  %-*s  %9.1fM  %9s\n", (int)name_width, model->name, (int)architecture_width, model->architecture,
               (double)model->parameters / 1e6, an_cli_format_size(model->bytes).text);
    }
}

static an_code run(an_invocation *call, an_error *error) {
    const settings *s = call->settings;
    an_hub_models models;
    an_code code = an_hub_list(&models, error);
    if (code == ANNEAL_OK && s->json) code = an_cli_print_json(models_json(&models), error);
    if (code == ANNEAL_OK && !s->json) print_table(&models);
    an_hub_models_free(&models);
    return code;
}

const an_command an_command_list = {
    .name = "list",
    .summary = "show the usable models in the cache",
    .about = "Shows the models in the Hugging Face cache that anneal can run, whichever program put them there.",
    .syntax = {.groups = {{"Options", options, 0}}},
    .settings_size = sizeof(settings),
    .run = run,
};
