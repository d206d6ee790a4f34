/* model.h: what an anneal_model holds.
 *
 * A call takes a reference to what is loaded and then works without the handle's lock. So unloading never pulls the
 * tokenizer from under a caller, and callbacks, which run with no lock held, may call back in. */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "engine/engine.h"
#include "text/constraint/schema/format_cache.h"
#include "text/constraint/token_tree.h"

/* Fixed once loaded, except that unloading stops the engine and closes the device. */
typedef struct {
    atomic_size_t references;
    an_folder *folder;
    an_device device;
    an_engine *engine;           /* NULL if only the text was loaded */
    char *path;                  /* for loading it again on other backends */
    anneal_load_options options; /* likewise, without their pointers */
    int32_t context;
    bool no_draft;
    double load_s;
    an_chat_abilities abilities;
    _Atomic(an_token_tree *) tree; /* made for the first constraint */
    an_format_cache formats;
} an_loaded_model;

/* Something that one thread at a time does to a model, and that may take long. */
typedef struct {
    bool taken;
    pthread_t thread;
} an_model_role;

struct anneal_model {
    atomic_uint cancels;
    an_budget_tenant *tenant; /* set before a load, by a caller whose models share one memory limit; or NULL */
    pthread_mutex_t lock;     /* over all below */
    pthread_cond_t role_left;
    an_model_role loading, chatting; /* who is loading or unloading, and whose turn of the conversation it is */
    an_loaded_model *loaded;
    json_t *conversation;   /* an array of messages, or NULL */
    uint64_t conversations; /* counts those forgotten, so that a turn cannot join a later one */
};

/* Fires at the next anneal_cancel or anneal_unload. */
an_cancel_watch an_model_watch(anneal_model *model);
/* A reference to what is loaded, to be given back with an_loaded_release. */
an_code an_model_borrow(anneal_model *model, an_loaded_model **out, an_error *error);
void an_loaded_release(an_loaded_model *loaded);
an_code an_loaded_tree(an_loaded_model *loaded, const an_token_tree **out, an_error *error);
/* Unloads what the handle holds, and puts `loaded`, which may be NULL, in its place. It needs the loading role. */
void an_model_replace(anneal_model *model, an_loaded_model *loaded);

/* Waits for the role. False if this thread has it already, which means that it is inside a callback. */
bool an_model_take_role(anneal_model *model, an_model_role *role);
void an_model_leave_role(anneal_model *model, an_model_role *role);
