/* tokenize.c: anneal tokenize. Needs no weights, so it neither loads nor downloads them. */
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/loading.h"

typedef struct {
    bool chat, think, json;
} settings;

#define FIELD(name) .offset = offsetof(settings, name)

static const an_option options[] = {
    {"chat", NULL, "the input is {\"messages\": [...]}; give the ids of its prompt", an_read_switch, FIELD(chat)},
    {"think", NULL, "with --chat, let a reasoning model think", an_read_switch, FIELD(think)},
    {"json", NULL, "the output is JSON with or without this", an_read_switch, FIELD(json)},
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

static an_code tokenize(const char *name, const settings *chosen, an_error *error) {
    anneal_load_options load = anneal_load_defaults();
    load.text_only = true;
    anneal_model *model;
    AN_TRY(an_open_model(name, load, &model, error));
    an_buffer input;
    an_code code = chosen->chat ? an_read_input_string(&input, error) : an_read_input(&input, error);
    if (code == ANNEAL_OK) code = print_ids(model, chosen, &input, error);
    an_buffer_free(&input);
    anneal_model_free(model);
    return code;
}

int an_tokenize_main(char **arguments) {
    settings chosen = {0};
    const an_syntax syntax = {
        .command = "tokenize",
        .about = "Prints the token ids of standard input as a JSON array.\n" AN_ABOUT_MODEL,
        .operands = {"MODEL"},
        .required = 1,
        .groups = {{"Options", options, &chosen}},
    };
    const char *name;
    int status;
    if (!an_parse_arguments(&syntax, arguments, &name, &status)) return status;
    if (chosen.think && !chosen.chat) return an_usage_error("tokenize", "--think needs --chat");
    an_error error;
    return an_exit_status(tokenize(name, &chosen, &error), &error);
}
