/* list.h: finds the models in the cache: each revision that has a ref, and each snapshot that none points at. */
#pragma once

#include "base/memory.h"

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
