/* list.c: anneal list. */
#include <string.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "hub/hub.h"

static const an_option options[] = {
    {"json", NULL, "print the list as one JSON object", an_read_switch, .offset = 0},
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
        an_say("the cache holds no usable model; 'anneal pull org/name' downloads one");
        return;
    }
    size_t width = 0;
    for (size_t i = 0; i < models->count; i++) width = an_max(width, strlen(models->items[i].name));
    printf("%-*s  %-12s  %10s  %9s\n", (int)width, "NAME", "ARCHITECTURE", "PARAMETERS", "SIZE");
    for (size_t i = 0; i < models->count; i++) {
        const an_hub_model *model = &models->items[i];
        printf("%-*s  %-12s  %9.1fM  %9s\n", (int)width, model->name, model->architecture,
               (double)model->parameters / 1e6, an_format_size(model->bytes).text);
    }
}

int an_list_main(char **arguments) {
    bool json = false;
    const an_syntax syntax = {
        .command = "list",
        .about = "Shows the models in the Hugging Face cache that anneal can run, whichever program put them there.",
        .groups = {{"Options", options, &json}},
    };
    int status;
    if (!an_parse_arguments(&syntax, arguments, NULL, &status)) return status;
    an_error error;
    an_hub_models models;
    an_code code = an_hub_list(&models, &error);
    if (code == ANNEAL_OK && json) code = an_print_json(models_json(&models), &error);
    if (code == ANNEAL_OK && !json) print_table(&models);
    an_hub_models_free(&models);
    return an_exit_status(code, &error);
}
