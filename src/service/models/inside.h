/* inside.h: the service's state for language models. Like state.h, it is for the service alone. */
#pragma once

#include <pthread.h>

#include "engine/budget.h"
#include "service/models/generation.h"

/* ---- places.c ---- */

/* Where a name leads. */
typedef struct {
    an_model_view view; /* its name and source; after an_inspect, all that the files say */
    char folder[4096];  /* with links resolved, so that two names for one model share it */
} an_place_of_model;

an_code an_locate(an_call *call, const char *name, an_place_of_model *out);
/* Validates the folder. That reads its tokenizer, so callers take turns. */
an_code an_inspect(an_call *call, an_place_of_model *place);

/* ---- residents.c ---- */

typedef struct an_resident {
    struct an_resident *next;
    an_place_of_model place;
    anneal_model *model; /* NULL until it has loaded */
    bool retired;        /* nobody new may use it, and it goes with its last user */
    bool text_only;      /* it has the tokenizer and the template alone, and is not listed */
    double idle_since, keep_s;
    an_tenant tenant;
    uint64_t awaited; /* the most bytes of pages that a request has needed since it was last idle */
} an_resident;

/* Waits for the model, loading it and making room for it if need be. */
an_code an_acquire(an_call *call, const an_place_of_model *place, an_resident **out);
/* The model if it is in memory, and otherwise its text alone, which all who need it meanwhile share. */
an_code an_acquire_text(an_call *call, const an_place_of_model *place, an_resident **out);
/* Waits until the models in memory leave so many bytes for pages, unloading others if need be. `*displaced` says that
 * this one is being unloaded instead: let it go, and acquire it again. */
an_code an_await_pages(an_call *call, an_resident *resident, uint64_t bytes, bool *displaced);
/* Accepts NULL. */
void an_let_go(an_service *service, an_resident *resident, double keep_s);
/* Fills in what the view says about memory. */
void an_look_up_resident(an_service *service, an_place_of_model *place);
/* The model in this folder, or with NULL every one. */
void an_retire(an_service *service, const char *folder);
/* Unloads the idle models that have expired by then, and any that stand in the way of a reply. */
void an_prune_residents(an_service *service, double now);

/* ---- preferences.c ---- */

an_code an_read_preferences(an_service *service, an_error *error);
/* With `preferring` held: puts them in force, and retires the models that they displace. */
void an_prefer(an_service *service, const an_preferences *wanted);

typedef struct {
    char text[sizeof(an_preferences){0}.backend + sizeof(an_preferences){0}.fallback];
} an_backend_list;
an_backend_list an_list_of(const an_preferences *preferences);

/* ---- watchman.c ---- */

/* A generation's thread spends its time inside the engine, where it cannot look at its deadline or its client. */
typedef struct an_watched {
    struct an_watched *next;
    an_call call; /* the watchman's own copy */
    anneal_stream **streams;
    size_t count;
} an_watched;

typedef struct {
    pthread_mutex_t lock; /* over the list, and all that is in it */
    pthread_cond_t wake;
    pthread_t thread;
    bool started, leaving;
    an_watched *list;
} an_watchman;

an_code an_watch_over(an_watchman *watchman, an_watched *watched, an_error *error);
void an_stop_watching(an_watchman *watchman, an_watched *watched);
void an_watchman_end(an_watchman *watchman);

typedef struct {
    an_watchman watchman;
    pthread_mutex_t preferring; /* one change of the preferences at a time; taken before the service's lock */
    char *settings_file;        /* NULL if there is no place for one */
    an_error note;
    an_preferences saved; /* as the file has them; under `preferring` */
    an_budget budget;

    /* Under the service's lock */
    an_preferences preferences;
    an_resident *residents;
    struct an_ticket *inspecting;
    pthread_cond_t changed;
} an_chat_state;
