/* folder.c: reads each file as far as it can whatever is wrong with the others, so one pass finds every problem. */
#include "model/folder.h"

#include <stdlib.h>
#include <string.h>

#include "model/markers.h"
#include "model/network.h"

struct an_checkpoint {
    an_model_source *source; /* NULL if there is no model at the path */
    an_config config;
    an_opened_files opened;
};

static void read_config(const an_fields *top, an_folder *folder) {
    if (!top->object) return;
    const char *type = json_string_value(an_field(top, "model_type"));
    if (type && strlen(type) < sizeof folder->architecture) memcpy(folder->architecture, type, strlen(type) + 1);
    const an_model_source *source = folder->checkpoint->source;
    an_config *config = &folder->checkpoint->config;
    an_fields settings = an_model_source_settings(source, top->problems);
    an_config_read(top, &settings, config);
    if (!config->family) return;
    if (!source->format->check_settings(source, top->problems)) config->usable = false;
    folder->max_context = config->max_context;
}

/* Building the network, which reads no weights, is what checks the tensors. */
static void read_weights(const an_model_dir *dir, an_folder *folder) {
    an_model_source *source = folder->checkpoint->source;
    source->format->open_tensors(source, dir);
    if (!folder->checkpoint->config.usable) return;
    an_built_network trial = an_network_build(source, &folder->checkpoint->config, dir->problems);
    an_program_free(trial.program);
    folder->parameters = trial.parameters;
    folder->quantized = trial.quantized;
    folder->weight_bytes = source->tensor_bytes;
}

static void read_tokenizer(const an_model_dir *dir, an_folder *folder) {
    if (!an_model_dir_has(dir, "tokenizer.json") && an_model_dir_has(dir, "tokenizer.model")) {
        an_problems_add(dir->problems, ANNEAL_UNSUPPORTED, "tokenizer.model",
                        "found a SentencePiece tokenizer, expected byte-level BPE in tokenizer.json");
        return;
    }
    an_file *file = an_model_dir_open(dir, "tokenizer.json");
    if (file) folder->tokenizer = an_tokenizer_load(file->path, dir->problems);
    an_file_close(file);
    int32_t rows = folder->checkpoint->config.vocabulary;
    if (folder->tokenizer && rows && rows < an_tokenizer_size(folder->tokenizer))
        an_problems_add(dir->problems, ANNEAL_INVALID, "config.json",
                        "vocab_size is %d, expected at least the %d tokens in tokenizer.json", rows,
                        an_tokenizer_size(folder->tokenizer));
}

static void read_chat(const an_model_dir *dir, const an_folder_settings *settings, an_folder *folder) {
    an_template_text chat = an_template_find(dir, &settings->tokenizer);
    if (folder->tokenizer) an_folder_read_markers(settings, folder->checkpoint->config.family, &chat, folder);
    json_t *variables = chat.file ? an_folder_marker_variables(settings) : NULL;
    if (variables) {
        an_error error;
        an_code code = an_chat_template_new(chat.text.data, chat.text.length, variables, &folder->chat, &error);
        if (code != ANNEAL_OK) an_problems_add(dir->problems, code, chat.file, "%s", error.message);
    }
    json_decref(variables);
    an_buffer_free(&chat.text);
}

static an_fields read_optional_settings(const an_model_dir *dir, const char *name) {
    json_t *object = an_model_dir_has(dir, name) ? an_model_dir_json(dir, name) : NULL;
    return (an_fields){.object = object, .file = name, .problems = dir->problems};
}

static void read_text_and_sampling(const an_model_dir *dir, const an_fields *config, an_folder *folder) {
    read_tokenizer(dir, folder);
    an_folder_settings settings = {.config = *config};
    settings.generation = read_optional_settings(dir, "generation_config.json");
    settings.tokenizer = read_optional_settings(dir, "tokenizer_config.json");
    settings.special_tokens = read_optional_settings(dir, "special_tokens_map.json");
    /* Older folders have these settings in config.json, and transformers then takes them from there. */
    folder->sampling = an_sampling_defaults_read(settings.generation.object ? &settings.generation : config);
    read_chat(dir, &settings, folder);
    json_decref(settings.generation.object);
    json_decref(settings.tokenizer.object);
    json_decref(settings.special_tokens.object);
}

an_folder *an_folder_open(const char *path, bool text_only, an_problems *problems) {
    an_folder *folder = calloc(1, sizeof *folder);
    if (folder) folder->checkpoint = calloc(1, sizeof *folder->checkpoint);
    if (!folder || !folder->checkpoint) {
        an_problems_add(problems, ANNEAL_NO_MEMORY, path, "out of memory");
        free(folder);
        return NULL;
    }
    an_model_dir dir = {.path = path, .problems = problems, .opened = &folder->checkpoint->opened};
    folder->checkpoint->source = an_model_source_open(&dir, text_only);
    if (!folder->checkpoint->source) return folder;

    an_fields config = an_model_source_config(folder->checkpoint->source, problems);
    read_config(&config, folder);
    if (!text_only) read_weights(&dir, folder);
    read_text_and_sampling(&dir, &config, folder);
    /* If one has changed since it was opened, the files could belong to two versions of the model. */
    an_error error;
    if (!problems->errors && an_opened_files_check(dir.opened, true, &error) != ANNEAL_OK)
        an_problems_add(problems, error.code, path, "%s", error.message);
    return folder;
}

const an_config *an_folder_config(const an_folder *folder) { return &folder->checkpoint->config; }

an_code an_folder_check_unchanged(const an_folder *folder, an_error *error) {
    return an_opened_files_check(&folder->checkpoint->opened, false, error);
}

an_code an_folder_build(const an_folder *folder, an_program **out, an_error *error) {
    *out = NULL;
    const struct an_checkpoint *checkpoint = folder->checkpoint;
    if (!checkpoint->config.usable || !checkpoint->source->complete)
        return an_fail(error, ANNEAL_NOT_LOADED, "the folder's weight files are not open");
    an_problems problems = {0};
    an_program *program = an_network_build(checkpoint->source, &checkpoint->config, &problems).program;
    an_code code = an_problems_result(&problems, error);
    an_problems_free(&problems);
    if (code == ANNEAL_OK)
        *out = program;
    else
        an_program_free(program);
    return code;
}

void an_folder_close_weights(an_folder *folder) {
    an_model_source *source = folder->checkpoint->source;
    if (source) source->format->close_tensors(source);
}

void an_folder_free(an_folder *folder) {
    if (!folder) return;
    an_model_source_free(folder->checkpoint->source);
    an_opened_files_free(&folder->checkpoint->opened);
    an_config_free(&folder->checkpoint->config);
    free(folder->checkpoint);
    free(folder->end_tokens);
    an_chat_template_free(folder->chat);
    an_tokenizer_free(folder->tokenizer);
    free(folder);
}
