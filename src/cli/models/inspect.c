#include "cli/models/inspect.h"

#include "api/inspect.h"
#include "api/load.h"
#include "backend/choices.h"
#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "cli/models/loading.h"
#include "cli/models/report.h"
#include "cli/models/summary.h"

typedef struct {
    bool ir, plan, json;
    anneal_load_options load;
} settings;

#define FIELD(name) .offset = offsetof(settings, name)

static const an_option options[] = {
    {"ir", NULL, "print the model's function as MIL text", an_option_switch, FIELD(ir)},
    {"plan", NULL, "print the instructions that the CPU runs for each step", an_option_switch, FIELD(plan)},
    {"json", NULL, "print the summary as one JSON object", an_option_switch, FIELD(json)},
    {0},
};

/* Why the settings cannot all be obeyed, or NULL. */
static const char *find_conflict(const settings *s) {
    if (s->ir && s->plan) return "--ir and --plan cannot both be given";
    if (s->json && (s->ir || s->plan)) return "--json is for the summary, which --ir and --plan replace with text";
    if (s->plan && s->load.backend && strcmp(s->load.backend, "cpu") != 0)
        return "--plan shows the CPU's instructions, so --backend can only be cpu";
    return NULL;
}

/* The problems are not this command's result, so they go to standard error. Free `*out` even after a failure. */
static an_code open_folder(const char *name, const char *path, an_folder **out, an_error *error) {
    an_problems problems = {0};
    *out = an_folder_open(path, false, &problems);
    for (size_t i = 0; i < problems.count; i++) an_report_print_problem(stderr, &problems.items[i]);
    an_code code = an_problems_result(&problems, error);
    if (code != ANNEAL_OK && !problems.out_of_memory) an_error_set(error, code, "%s would not load", name);
    an_problems_free(&problems);
    return code;
}

static an_code print_text(const an_folder *folder, const settings *s, an_error *error) {
    /* Options that a load would refuse are refused here too, though the text may not depend on them. */
    anneal_load_options load = s->load;
    load.text_only = true;
    AN_TRY(an_load_measure_folder(folder, &load, &(an_load_estimate){0}, error));
    AN_TRY(an_choices_read(&(an_choices){0}, load.backend, NULL, error));
    an_buffer text = {0};
    an_code code = s->ir ? an_inspect_ir(folder, &text, error) : an_inspect_plan(folder, load.weights, &text, error);
    if (code == ANNEAL_OK && text.failed) code = an_no_memory(error);
    if (code == ANNEAL_OK) an_cli_write(stdout, text.data, text.length);
    an_buffer_free(&text);
    return code;
}

static an_code print_summary(const an_folder *folder, const settings *s, an_error *error) {
    json_t *summary;
    AN_TRY(an_summary_make(folder, &s->load, &summary, error));
    bool loads = an_summary_has_backend(summary);
    if (s->json) {
        AN_TRY(an_cli_print_json(summary, error));
    } else {
        an_summary_print(summary);
        json_decref(summary);
    }
    return loads ? ANNEAL_OK : an_fail(error, ANNEAL_UNAVAILABLE, "no backend in the list can run the model");
}

static void set_defaults(void *own) { ((settings *)own)->load = anneal_load_defaults(); }

static an_code run(an_invocation *call, an_error *error) {
    const settings *s = call->settings;
    const char *conflict = find_conflict(s);
    if (conflict) return an_command_misuse(call, conflict, error);
    char *path;
    AN_TRY(an_loading_find(call->operands[0], false, &path, error));
    an_folder *folder;
    an_code code = open_folder(call->operands[0], path, &folder, error);
    if (code == ANNEAL_OK) code = s->ir || s->plan ? print_text(folder, s, error) : print_summary(folder, s, error);
    an_folder_free(folder);
    free(path);
    return code;
}

const an_command an_command_inspect = {
    .name = "inspect",
    .summary = "show what a model is and needs, its function, or the CPU's plan",
    .about = "Shows what a model is, and the memory that it would need, without reading its weights.\n" AN_ABOUT_MODEL,
    .syntax = {.operands = {"MODEL"},
               .required = 1,
               .groups = {{"Options", options, 0}, {"Loading", an_loading_form_options, offsetof(settings, load)}}},
    .settings_size = sizeof(settings),
    .set_defaults = set_defaults,
    .run = run,
};
