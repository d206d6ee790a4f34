/* folder.c: reads each file as far as it can whatever is wrong with the others, so one pass finds every problem. */
#include "model/folder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "model/decoder.h"
#include "model/markers.h"
#include "model/sampling.h"
#include "model/source/adapter.h"

struct an_checkpoint {
    json_t *json; /* config.json, which `config` borrows from */
    an_config config;
    an_store store;
    an_opened_files opened;
};

static bool check_is_folder(const an_source *source) {
    struct stat status;
    an_error error;
    if (stat(source->path, &status) != 0)
        an_error_set_errno(&error, errno, "cannot open the folder");
    else if (!S_ISDIR(status.st_mode))
        an_error_set(&error, ANNEAL_INVALID, "found a file, expected a model folder that holds config.json");
    else
        return true;
    an_problem(source->problems, error.code, source->path, "%s", error.message);
    return false;
}

static an_fields read_settings(const an_source *source, const char *name, bool required) {
    json_t *object = required || an_source_has(source, name) ? an_source_json(source, name) : NULL;
    return (an_fields){object, name, NULL, source->problems};
}

static void read_config(const an_fields *fields, an_folder *folder) {
    const char *type = json_string_value(an_field(fields, "model_type"));
    if (type && strlen(type) < sizeof folder->architecture) memcpy(folder->architecture, type, strlen(type) + 1);
    folder->checkpoint->json = fields->object;
    if (fields->object) an_config_read(fields, &folder->checkpoint->config);
    folder->max_context = folder->checkpoint->config.rope.positions;
}

static void read_tokenizer(const an_source *source, an_folder *folder) {
    if (!an_source_has(source, "tokenizer.json") && an_source_has(source, "tokenizer.model")) {
        an_problem(source->problems, ANNEAL_UNSUPPORTED, "tokenizer.model",
                   "found a SentencePiece tokenizer, expected byte-level BPE in tokenizer.json");
        return;
    }
    an_file *file = an_source_open(source, "tokenizer.json");
    if (file) folder->tokenizer = an_tokenizer_load(file->path, source->problems);
    an_file_close(file);
    int32_t rows = folder->checkpoint->config.vocabulary;
    if (folder->tokenizer && rows && rows < an_tokenizer_size(folder->tokenizer))
        an_problem(source->problems, ANNEAL_INVALID, "config.json",
                   "vocab_size is %d, expected at least the %d tokens in tokenizer.json", rows,
                   an_tokenizer_size(folder->tokenizer));
}

static void read_chat(const an_source *source, const an_settings *settings, an_folder *folder) {
    an_template_text chat = an_template_find(source, &settings->tokenizer);
    if (folder->tokenizer) an_markers_read(settings, folder->checkpoint->config.family, &chat, folder);
    json_t *variables = chat.file ? an_markers_variables(settings) : NULL;
    an_error error;
    if (variables && an_chat_template_new(chat.text.data, chat.text.length, variables, &folder->chat, &error))
        an_problem(source->problems, error.code, chat.file, "%s", error.message);
    json_decref(variables);
    an_buffer_free(&chat.text);
}

/* Builds the function into `program`, and gives what the architecture asked of the store. */
static an_weights build(const struct an_checkpoint *checkpoint, an_program *program, an_problems *problems) {
    size_t errors = problems->errors;
    an_builder builder;
    an_weights weights = {.builder = &builder,
                          .config = &checkpoint->config,
                          .store = &checkpoint->store,
                          .problems = problems,
                          .used = calloc(checkpoint->store.tensors.count + 1, sizeof(bool))};
    if (program && weights.used) {
        an_builder_start(&builder, program, "main");
        an_value *logits = an_decoder_build(&weights);
        an_weights_check_unused(&weights);
        an_error error;
        /* After a missing weight the builder's own complaint says nothing new. */
        if (an_builder_finish(&builder, &logits, 1, &error) && problems->errors == errors && checkpoint->store.whole)
            an_problem(problems, error.code, checkpoint->store.name, "%s", error.message);
    } else {
        an_problem(problems, ANNEAL_NO_MEMORY, "", "out of memory");
    }
    free(weights.used);
    return (an_weights){.parameters = weights.parameters, .quantized = weights.quantized};
}

/* transformers reads the file that this names, whatever else is there. */
static void check_named_weights(const an_fields *config, const an_store *store) {
    const json_t *name = an_field(config, "transformers_weights");
    if (name && !an_json_is_text(name, store->name))
        an_field_wrong(config, ANNEAL_UNSUPPORTED, "transformers_weights",
                       "\"%s\", which is what anneal reads: rename that file, and remove this setting", store->name);
}

static void read_weights(const an_source *source, const an_fields *config, an_folder *folder) {
    an_store_open(source, &folder->checkpoint->store);
    check_named_weights(config, &folder->checkpoint->store);
    if (!folder->checkpoint->config.usable) return;
    an_program *trial = an_program_new();
    an_weights found = build(folder->checkpoint, trial, source->problems);
    an_program_free(trial);
    folder->parameters = found.parameters;
    const an_tensor_list *tensors = &folder->checkpoint->store.tensors;
    for (size_t i = 0; i < tensors->count; i++) folder->weight_bytes += tensors->items[i].bytes;
    folder->quantized = found.quantized;
}

an_folder *an_folder_open(const char *path, bool text_only, an_problems *problems) {
    an_folder *folder = calloc(1, sizeof *folder);
    if (folder) folder->checkpoint = calloc(1, sizeof *folder->checkpoint);
    if (!folder || !folder->checkpoint) {
        an_problem(problems, ANNEAL_NO_MEMORY, path, "out of memory");
        free(folder);
        return NULL;
    }
    an_source source = {path, problems, &folder->checkpoint->opened};
    if (!check_is_folder(&source)) return folder;
    /* An adapter changes no token. If it is all that there is, the files that are missing would only mislead. */
    bool has_config = an_source_has(&source, "config.json");
    if ((!text_only || !has_config) && an_adapter_refuse(&source) && !has_config) return folder;

    an_settings settings;
    settings.config = read_settings(&source, "config.json", true);
    read_config(&settings.config, folder);
    if (!text_only) read_weights(&source, &settings.config, folder);
    read_tokenizer(&source, folder);
    settings.generation = read_settings(&source, "generation_config.json", false);
    settings.tokenizer = read_settings(&source, "tokenizer_config.json", false);
    settings.special_tokens = read_settings(&source, "special_tokens_map.json", false);
    /* Older folders have these settings in config.json, and transformers then takes them from there. */
    folder->sampling = an_sampling_defaults_read(settings.generation.object ? &settings.generation : &settings.config);
    read_chat(&source, &settings, folder);
    json_decref(settings.generation.object);
    json_decref(settings.tokenizer.object);
    json_decref(settings.special_tokens.object);
    /* Or the files could be of two versions of the model. */
    an_error error;
    if (!problems->errors && an_opened_files_check(source.opened, true, &error) != ANNEAL_OK)
        an_problem(problems, error.code, path, "%s", error.message);
    return folder;
}

an_code an_folder_check_unchanged(const an_folder *folder, an_error *error) {
    return an_opened_files_check(&folder->checkpoint->opened, false, error);
}

an_code an_folder_build(const an_folder *folder, an_program **out, an_error *error) {
    *out = NULL;
    if (!folder->checkpoint->store.whole || !folder->checkpoint->config.usable)
        return an_fail(error, ANNEAL_NOT_LOADED, "the folder's weight files are not open");
    an_problems problems = {0};
    an_program *program = an_program_new();
    build(folder->checkpoint, program, &problems);
    an_code code = an_problems_result(&problems, error);
    an_problems_free(&problems);
    if (code == ANNEAL_OK)
        *out = program;
    else
        an_program_free(program);
    return code;
}

void an_folder_close_weights(an_folder *folder) { an_store_close(&folder->checkpoint->store); }

void an_folder_free(an_folder *folder) {
    if (!folder) return;
    an_folder_close_weights(folder);
    an_opened_files_free(&folder->checkpoint->opened);
    json_decref(folder->checkpoint->json);
    free(folder->checkpoint);
    free(folder->end_tokens);
    an_chat_template_free(folder->chat);
    an_tokenizer_free(folder->tokenizer);
    free(folder);
}
