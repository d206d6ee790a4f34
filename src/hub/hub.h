/* hub.h: models by their Hugging Face names, kept in the cache that Python's client uses too.
 *
 * A name is org/name[@revision]. The cache, the endpoint, the token and offline mode come from the same environment
 * variables as in Python. `error` must not be NULL. */
#pragma once

#include "base/memory.h"

typedef struct {
    bool text_only; /* the weights are not needed */
    /* Both may be NULL. `total` is 0 when the server does not say. */
    void (*progress)(const char *file, uint64_t done, uint64_t total, void *user);
    void (*notice)(const char *message, void *user); /* why nothing moves: a retry, or another process's lock */
    void *user;
} an_hub_options;

/* The folder for `model`, to be freed: the path itself if it exists, else the cached snapshot of that name, else a
 * fresh download. A snapshot that another tool left partial is completed first. A whole one makes no request. */
an_code an_hub_resolve(const char *model, const an_hub_options *options, char **out, an_error *error);

/* The same from the cache alone, or NULL. */
char *an_hub_find_cached(const char *name);

/* Asks the hub what the name means now, downloads what is missing or damaged, and gives the snapshot's folder. The
 * revision points at the snapshot only once that has passed validation. */
an_code an_hub_pull(const char *name, const an_hub_options *options, char **out, an_error *error);

typedef struct {
    const char *name; /* as an_hub_resolve takes it */
    const char *commit;
    const char *folder;
    const char *architecture;
    uint64_t parameters;
    uint64_t bytes; /* of the files that anneal reads */
} an_hub_model;

typedef struct {
    an_hub_model *items;
    size_t count, capacity;
    an_arena text;
} an_hub_models;

/* The cached models that pass validation, sorted by name. */
an_code an_hub_list(an_hub_models *out, an_error *error);
/* The same with no validation, and so with no architecture or parameters. */
an_code an_hub_list_unchecked(an_hub_models *out, an_error *error);
void an_hub_models_free(an_hub_models *models);
