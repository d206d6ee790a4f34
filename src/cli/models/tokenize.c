#include "cli/models/tokenize.h"

#include <stdio.h>

#include "cli/core/command.h"
#include "cli/core/input.h"
#include "cli/core/option.h"
#include "cli/models/loading.h"

typedef struct {
    bool chat, think, json;
} settings;

#define FIELD(name) .offset = offsetof(settings, name)

static const an_option options[] = {
    {"chat", NULL, "the input is {\"messages\": [...]}; give the ids of its prompt", an_option_switch, FIELD(chat)},
    {"think", NULL, "with --chat, let a reasoning model think", an_option_switch, FIELD(think)},
    {"json", NULL, "the output is JSON with or without this", an_option_switch, FIELD(json)},
    {0},
};

static an_code print_ids(anneal_model *model, const settings *chosen, const an_buffer *input, an_error *error) {
    int32_t *ids;
    size_t count;
    anneal_request request = anneal_request_defaults();
    request.chat_json = input->data;
    request.think = chosen->think;
    AN_TRY(chosen->chat ? anneal_tokenize(model, &request, &ids, &count, error)
                        : anneal_tokenize_text(model, input->data, input->length, &ids, &count, error));
    /* Millions of ids would cost far more as JSON values than as text. */
    putchar('[');
    for (size_t i = 0; i < count; i++) printf(i ? ", %d" : "%d", ids[i]);
    puts("]");
    anneal_free(ids);
    return ANNEAL_OK;
}

static an_code run(an_invocation *call, an_error *error) {
    const settings *chosen = call->settings;
    if (chosen->think && !chosen->chat) return an_command_misuse(call, "--think needs --chat", error);
    anneal_load_options load = anneal_load_defaults();
    load.text_only = true;
    anneal_model *model;
    AN_TRY(an_loading_open(call->operands[0], load, &model, error));
    an_buffer input;
    an_code code = chosen->chat ? an_cli_read_input_string(&input, error) : an_cli_read_input(&input, error);
    if (code == ANNEAL_OK) code = print_ids(model, chosen, &input, error);
    an_buffer_free(&input);
    anneal_model_free(model);
    return code;
}

const an_command an_command_tokenize = {
    .name = "tokenize",
    .summary = "print the token ids of standard input",
    .about = "Prints the token ids of standard input as a JSON array.\n" AN_ABOUT_MODEL,
    .syntax = {.operands = {"MODEL"}, .required = 1, .groups = {{"Options", options, 0}}},
    .settings_size = sizeof(settings),
    .run = run,
};
