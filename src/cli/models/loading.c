#include "cli/models/loading.h"

#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "cli/core/progress.h"

static const char *const weights_names[] = {
    [ANNEAL_WEIGHTS_EXACT] = "exact", [ANNEAL_WEIGHTS_INT8] = "int8", [ANNEAL_WEIGHTS_INT4] = "int4"};

const char *an_loading_weights_name(anneal_weights weights) { return weights_names[weights]; }

static an_code read_weights(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option;
    for (size_t i = 0; i < AN_COUNT(weights_names); i++)
        if (strcmp(text, weights_names[i]) == 0) {
            *(anneal_weights *)field = (anneal_weights)i;
            return ANNEAL_OK;
        }
    return an_fail(error, ANNEAL_INVALID, "expected exact, int8 or int4");
}

#define FIELD(name) .offset = offsetof(anneal_load_options, name)

// clang-format off
#define FORM_OPTIONS \
    {"backend", "LIST", "backends in order of preference, with commas (default auto)", an_option_string, \
     FIELD(backend)}, \
    {"weights", "KIND", "exact (default), or int8 or int4 to quantise while loading", read_weights, FIELD(weights)}, \
    {"context", "N", "most tokens in a sequence (default: the model's, up to 32768)", an_option_int32, FIELD(context), \
     1, INT32_MAX}
// clang-format on

const an_option an_loading_form_options[] = {FORM_OPTIONS, {0}};

const an_option an_loading_options[] = {
    FORM_OPTIONS,
    {"threads", "N", "threads to compute on (default: the fast cores)", an_option_int32, FIELD(threads), 1,
     AN_MAX_THREADS},
    {"prefill-chunk", "N", "most prompt tokens in one step", an_option_int32, FIELD(prefill_chunk), 1, 8192},
    {"memory-limit", "SIZE", "refuse work that needs more, such as 2G (default: the machine's)", an_option_bytes,
     FIELD(memory_limit)},
    {"no-draft", NULL, "never draft tokens from the context", an_option_switch, FIELD(no_draft)},
    {"no-prefix-cache", NULL, "keep nothing between requests", an_option_switch, FIELD(no_prefix_cache)},
    {0},
};

an_code an_loading_find(const char *model, bool text_only, char **out, an_error *error) {
    an_progress progress = {0};
    an_hub_options options = an_progress_downloads(&progress);
    options.text_only = text_only;
    an_code code = an_hub_resolve(model, &options, out, error);
    an_progress_end(&progress);
    return code;
}

an_code an_loading_open(const char *model, anneal_load_options options, anneal_model **out, an_error *error) {
    *out = NULL;
    char *folder;
    AN_TRY(an_loading_find(model, options.text_only, &folder, error));
    an_progress progress = {0};
    options.progress = an_progress_loading;
    options.progress_user = &progress;
    anneal_model *loaded = anneal_model_new();
    an_code code = loaded ? anneal_load(loaded, folder, &options, error) : an_no_memory(error);
    an_progress_end(&progress);
    free(folder);
    if (code == ANNEAL_OK)
        *out = loaded;
    else
        anneal_model_free(loaded);
    return code;
}
