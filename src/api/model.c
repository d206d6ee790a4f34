/* model.c: the handle's life, apart from loading. */
#include "api/model.h"

#include <stdlib.h>
#include <string.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "api/arguments.h"

const char *anneal_version(void) { return ANNEAL_VERSION; }

anneal_model *anneal_model_new(void) {
    anneal_model *model = malloc(sizeof *model);
    if (model) *model = (anneal_model){.lock = PTHREAD_MUTEX_INITIALIZER, .role_left = PTHREAD_COND_INITIALIZER};
    return model;
}

void anneal_model_free(anneal_model *model) {
    if (!model) return;
    anneal_unload(model);
    pthread_cond_destroy(&model->role_left);
    pthread_mutex_destroy(&model->lock);
    free(model);
}

an_cancel_watch an_model_watch(anneal_model *model) {
    return (an_cancel_watch){.counter = &model->cancels, .began = atomic_load(&model->cancels)};
}

void anneal_cancel(anneal_model *model) {
    if (model) atomic_fetch_add(&model->cancels, 1);
}

bool an_model_take_role(anneal_model *model, an_model_role *role) {
    pthread_mutex_lock(&model->lock);
    bool nested = role->taken && pthread_equal(role->thread, pthread_self());
    while (role->taken && !nested) pthread_cond_wait(&model->role_left, &model->lock);
    *role = (an_model_role){.taken = true, .thread = pthread_self()};
    pthread_mutex_unlock(&model->lock);
    return !nested;
}

void an_model_leave_role(anneal_model *model, an_model_role *role) {
    pthread_mutex_lock(&model->lock);
    role->taken = false;
    pthread_cond_broadcast(&model->role_left);
    pthread_mutex_unlock(&model->lock);
}

an_code an_model_borrow(anneal_model *model, an_loaded_model **out, an_error *error) {
    *out = NULL;
    AN_REQUIRE(model, error);
    pthread_mutex_lock(&model->lock);
    *out = model->loaded;
    if (*out) atomic_fetch_add(&(*out)->references, 1);
    pthread_mutex_unlock(&model->lock);
    return *out ? ANNEAL_OK : an_fail(error, ANNEAL_NOT_LOADED, "no model is loaded");
}

void an_loaded_release(an_loaded_model *loaded) {
    if (!loaded) return;
    size_t references = atomic_fetch_sub(&loaded->references, 1);
    if (references > 1) return;
    an_engine_free(loaded->engine);
    an_device_close(&loaded->device);
    an_token_tree_free(atomic_load(&loaded->tree));
    an_format_cache_free(&loaded->formats);
    an_folder_free(loaded->folder);
    free(loaded->path);
    free(loaded);
#ifdef __GLIBC__
    malloc_trim(0); /* glibc would keep the tokenizer's many megabytes */
#endif
}

/* Threads that come at once each make one, and the first to finish wins. */
an_code an_loaded_tree(an_loaded_model *loaded, const an_token_tree **out, an_error *error) {
    an_token_tree *known = atomic_load(&loaded->tree);
    if (!known) {
        an_token_tree *made = NULL;
        AN_TRY(an_token_tree_new(loaded->folder->tokenizer, &made, error));
        bool is_first = atomic_compare_exchange_strong(&loaded->tree, &known, made);
        if (!is_first) an_token_tree_free(made);
    }
    *out = atomic_load(&loaded->tree);
    return ANNEAL_OK;
}

/* With the lock held. */
static void forget_conversation(anneal_model *model) {
    json_decref(model->conversation);
    model->conversation = NULL;
    model->conversations++;
}

void an_model_replace(anneal_model *model, an_loaded_model *loaded) {
    pthread_mutex_lock(&model->lock);
    an_loaded_model *old = model->loaded;
    model->loaded = loaded;
    forget_conversation(model);
    pthread_mutex_unlock(&model->lock);
    if (old && old->engine) { /* the weights go now, though open streams keep the rest */
        an_engine_stop(old->engine);
        an_device_close(&old->device);
    }
    an_loaded_release(old);
}

void anneal_unload(anneal_model *model) {
    if (!model) return;
    anneal_cancel(model);
    if (!an_model_take_role(model, &model->loading)) return; /* from a progress callback: its load will now fail */
    an_model_replace(model, NULL);
    an_model_leave_role(model, &model->loading);
}

bool anneal_is_loaded(anneal_model *model) {
    if (!model) return false;
    pthread_mutex_lock(&model->lock);
    bool loaded = model->loaded != NULL;
    pthread_mutex_unlock(&model->lock);
    return loaded;
}

void anneal_reset(anneal_model *model) {
    an_loaded_model *loaded = NULL;
    if (an_model_borrow(model, &loaded, NULL) != ANNEAL_OK) return;
    pthread_mutex_lock(&model->lock);
    forget_conversation(model);
    pthread_mutex_unlock(&model->lock);
    if (loaded->engine) an_engine_forget(loaded->engine);
    an_loaded_release(loaded);
}

/* An anneal_info with its own copies of the names, since it may outlive the model. */
typedef struct {
    anneal_info info;
    char architecture[sizeof((an_folder *)NULL)->architecture];
    char backend[sizeof((an_choice *)NULL)->name];
} description;

static void describe(const an_loaded_model *loaded, description *out) {
    const an_device *device = &loaded->device;
    out->info = (anneal_info){.architecture = out->architecture,
                              .backend = out->backend,
                              .kernels = "",
                              .context = loaded->context,
                              .vocabulary = an_tokenizer_size(loaded->folder->tokenizer),
                              .has_chat_template = loaded->folder->chat != NULL,
                              .parameters = loaded->folder->parameters,
                              .load_s = loaded->load_s,
                              .can_think = loaded->abilities.thinks,
                              .can_call_tools = loaded->abilities.tools != NULL};
    memcpy(out->architecture, loaded->folder->architecture, sizeof out->architecture);
    if (!loaded->engine) return;
    const an_choice *now = an_device_now(device);
    memcpy(out->backend, now->name, sizeof out->backend);
    out->info.kernels = now->info.kernels;
    out->info.weights = device->options.weights;
    out->info.quantized = loaded->folder->quantized || device->options.weights != ANNEAL_WEIGHTS_EXACT;
    out->info.threads = now->info.threads;
    out->info.weight_bytes = now->info.weight_bytes;
    out->info.cache_bytes_per_token = an_state_bytes_per_token(&now->info.state);
    out->info.held_bytes = an_engine_held_bytes(loaded->engine);
    out->info.step_bytes = now->info.step_bytes;
    out->info.token_ops = now->info.token_ops;
    out->info.position_ops = now->info.position_ops;
}

anneal_code anneal_describe(anneal_model *model, anneal_info **out, anneal_error *error) {
    AN_REQUIRE(out, error);
    *out = NULL;
    an_loaded_model *loaded = NULL;
    AN_TRY(an_model_borrow(model, &loaded, error));
    description *made = calloc(1, sizeof *made);
    if (made) describe(loaded, made);
    an_loaded_release(loaded);
    if (!made) return an_no_memory(error);
    *out = &made->info;
    return ANNEAL_OK;
}

void anneal_info_free(anneal_info *info) { free(info); }
