/* load.c: from a folder to a model that can answer. */
#include "api/load.h"

#include <stdlib.h>

#include "api/arguments.h"
#include "api/model.h"
#include "base/clock.h"
#include "base/machine.h"

enum { DEFAULT_CONTEXT = 32768, DEFAULT_CHUNK = 512, DEFAULT_CACHE_BYTES = 1 << 30 };

/* ---- What a load and its estimate share ---- */

/* Free `*out` even after a failure. */
static an_code open_folder(const char *path, bool text_only, an_folder **out, an_error *error) {
    an_problems problems = {0};
    *out = an_folder_open(path, text_only, &problems);
    an_code code = an_problems_result(&problems, error);
    an_problems_free(&problems);
    return code;
}

static an_code check_options(const an_folder *folder, const anneal_load_options *options, an_error *error) {
    if (options->context > folder->max_context)
        return an_fail(error, ANNEAL_INVALID, "context is %d, but the model was made for at most %d tokens",
                       options->context, folder->max_context);
    if (folder->quantized && options->weights != ANNEAL_WEIGHTS_EXACT)
        return an_fail(error, ANNEAL_UNSUPPORTED,
                       "the folder's weights are already quantised, and quantising them again would only lose "
                       "accuracy: load them with exact weights");
    return ANNEAL_OK;
}

static int32_t context_of(const an_folder *folder, const anneal_load_options *options) {
    return options->context ? options->context : (int32_t)an_min((size_t)folder->max_context, DEFAULT_CONTEXT);
}

static an_compile_options compile_options_of(const an_folder *folder, const anneal_load_options *options) {
    int32_t chunk = options->prefill_chunk ? options->prefill_chunk : DEFAULT_CHUNK;
    return (an_compile_options){.weights = options->weights,
                                .threads = options->threads,
                                .max_tokens = chunk,
                                .max_rows = (int32_t)an_min((size_t)chunk, AN_MAX_ROWS),
                                .max_context = context_of(folder, options),
                                .memory_limit = options->memory_limit ? options->memory_limit : an_machine_memory()};
}

/* ---- Estimating ---- */

/* A token has an entry, up to about two merges, and their places in two hash tables. The tree has at most one node for
 * each byte of a token. */
static uint64_t text_bytes_of(const an_tokenizer *tokenizer) {
    enum { TOKEN_BYTES = 80 };
    uint64_t total = 0;
    for (int32_t id = 0; id < an_tokenizer_size(tokenizer); id++) {
        size_t length = 0;
        (void)an_tokenizer_bytes(tokenizer, id, &length);
        total += TOKEN_BYTES + length * (1 + sizeof(an_token_trie_node));
    }
    return total;
}

static an_code measure_backends(const an_folder *folder, const anneal_load_options *options, an_load_estimate *out,
                                an_error *error) {
    an_device *device = calloc(1, sizeof *device);
    if (!device) return an_no_memory(error);
    an_compile_options compile = compile_options_of(folder, options);
    if (compile.memory_limit > out->text_bytes) compile.memory_limit -= out->text_bytes;
    an_exec_info info = {0};
    an_code code = an_device_choose(device, options->backend, error);
    if (code == ANNEAL_OK) code = an_device_measure(device, folder, &compile, &info, error);
    free(device);
    out->model_bytes = info.bytes;
    out->state = info.state;
    return code;
}

an_code an_load_measure_folder(const an_folder *folder, const anneal_load_options *options, an_load_estimate *out,
                               an_error *error) {
    anneal_load_options known;
    an_chat_abilities abilities = {0};
    AN_TRY(an_arguments_read_load_options(options, &known, error));
    AN_TRY(check_options(folder, &known, error));
    if (folder->chat) AN_TRY(an_chat_probe(folder->chat, &abilities, error));
    *out = (an_load_estimate){.parameters = folder->parameters,
                              .stored_bytes = folder->weight_bytes,
                              .context = context_of(folder, &known),
                              .can_think = abilities.thinks,
                              .can_call_tools = abilities.tools != NULL,
                              .text_bytes = text_bytes_of(folder->tokenizer)};
    memcpy(out->architecture, folder->architecture, sizeof out->architecture);
    return known.text_only ? ANNEAL_OK : measure_backends(folder, &known, out, error);
}

an_code an_load_measure(const char *path, const anneal_load_options *options, an_load_estimate *out, an_error *error) {
    anneal_load_options known;
    AN_TRY(an_arguments_read_load_options(options, &known, error));
    an_folder *folder = NULL;
    an_code code = open_folder(path, known.text_only, &folder, error);
    if (code == ANNEAL_OK) code = an_load_measure_folder(folder, &known, out, error);
    an_folder_free(folder);
    return code;
}

/* ---- Loading ---- */

typedef struct {
    const anneal_load_options *options;
    an_cancel_watch watch;
    double fraction; /* the last reported */
    bool declined;   /* by the caller's callback */
} load_progress;

static bool report(load_progress *progress, double fraction) {
    const anneal_load_options *options = progress->options;
    progress->fraction = fmax(progress->fraction, fraction); /* a fallback starts again */
    if (options->progress && !progress->declined)
        progress->declined = !options->progress(progress->fraction, options->progress_user);
    return !progress->declined && !an_cancel_fired(progress->watch);
}

/* A fraction of 1 is reported only once nothing can fail any more. */
static bool report_compiling(double fraction, void *user) { return report(user, fmin(fraction, 0.99)); }

static an_code cancelled(an_error *error) { return an_fail(error, ANNEAL_CANCELLED, "the load was cancelled"); }

/* Makes every check that needs no weights, so that a refusal leaves the handle its present model. */
static an_code prepare(an_loaded_model *loaded, const char *path, const anneal_load_options *options, an_error *error) {
    if (!options->text_only) AN_TRY(an_device_choose(&loaded->device, options->backend, error));
    AN_TRY(open_folder(path, options->text_only, &loaded->folder, error));
    AN_TRY(check_options(loaded->folder, options, error));
    if (loaded->folder->chat) AN_TRY(an_chat_probe(loaded->folder->chat, &loaded->abilities, error));
    loaded->context = context_of(loaded->folder, options);
    loaded->no_draft = options->no_draft;
    loaded->options = *options;
    loaded->options.backend = NULL;
    loaded->options.progress = NULL;
    loaded->path = an_absolute_path(path);
    return loaded->path ? ANNEAL_OK : an_no_memory(error);
}

static an_code start_engine(an_loaded_model *loaded, an_budget_tenant *tenant, load_progress *progress,
                            an_error *error) {
    const anneal_load_options *options = progress->options;
    an_compile_options compile = compile_options_of(loaded->folder, options);
    compile.progress = report_compiling;
    compile.progress_user = progress;
    AN_TRY(an_device_open(&loaded->device, loaded->folder, &compile, error));
    if (!an_device_has_fallback(&loaded->device)) an_folder_close_weights(loaded->folder);
    uint64_t cache_bytes = options->prefix_cache_bytes ? options->prefix_cache_bytes : DEFAULT_CACHE_BYTES;
    return an_engine_new(&loaded->device, tenant, options->no_prefix_cache ? 0 : cache_bytes, &loaded->engine, error);
}

static an_code load(anneal_model *model, an_loaded_model *loaded, const char *path, load_progress *progress,
                    an_error *error) {
    double began = an_now();
    AN_TRY(prepare(loaded, path, progress->options, error));
    if (an_cancel_fired(progress->watch)) return cancelled(error);
    an_model_replace(model, NULL);
    if (!report(progress, 0)) return cancelled(error);
    if (!progress->options->text_only) AN_TRY(start_engine(loaded, model->tenant, progress, error));
    AN_TRY(an_folder_check_unchanged(loaded->folder, error));
    loaded->load_s = an_now() - began;
    return report(progress, 1) ? ANNEAL_OK : cancelled(error);
}

anneal_code anneal_load(anneal_model *model, const char *folder, const anneal_load_options *options,
                        anneal_error *error) {
    AN_REQUIRE(model, error);
    AN_REQUIRE(folder, error);
    anneal_load_options known;
    AN_TRY(an_arguments_read_load_options(options, &known, error));
    load_progress progress = {.options = &known, .watch = an_model_watch(model)};
    if (!an_model_take_role(model, &model->loading))
        return an_fail(error, ANNEAL_INVALID, "anneal_load cannot be called from the same model's progress callback");
    an_loaded_model *loaded = calloc(1, sizeof *loaded);
    if (loaded) atomic_init(&loaded->references, 1);
    an_code code = loaded ? load(model, loaded, folder, &progress, error) : an_no_memory(error);
    if (code == ANNEAL_OK)
        an_model_replace(model, loaded);
    else
        an_loaded_release(loaded);
    an_model_leave_role(model, &model->loading);
    return code;
}

anneal_code anneal_set_backends(anneal_model *model, const char *list, anneal_error *error) {
    an_loaded_model *old = NULL;
    AN_TRY(an_model_borrow(model, &old, error));
    anneal_load_options options = old->options;
    options.backend = list;
    char *path = an_path_join(old->path, ".");
    an_loaded_release(old);
    pthread_mutex_lock(&model->lock);
    json_t *conversation = json_deep_copy(model->conversation);
    bool copied = conversation || !model->conversation;
    pthread_mutex_unlock(&model->lock);
    an_code code = path && copied ? anneal_load(model, path, &options, error) : an_no_memory(error);
    pthread_mutex_lock(&model->lock);
    if (code == ANNEAL_OK && !model->conversation) model->conversation = json_incref(conversation);
    json_decref(conversation);
    pthread_mutex_unlock(&model->lock);
    free(path);
    return code;
}
