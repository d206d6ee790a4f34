/* model_types.h: the types of the service's calls for language models. */
#pragma once

#include "service/core/call.h"

enum { AN_LONGEST_MODEL_NAME = 1023 };
typedef enum { AN_MODEL_NAMED, AN_MODEL_IN_DIRECTORY, AN_MODEL_IN_HUB_CACHE } an_model_origin;

typedef struct {
    char name[AN_LONGEST_MODEL_NAME + 1];
    an_model_origin source;
    char architecture[64];
    uint64_t parameters, stored_bytes;
    int64_t modified; /* seconds since 1970 */
    char digest[65];  /* of its folder's path and `modified` */
    bool is_default;

    /* Known only if it is loaded, or in the answer of an_models_describe */
    int32_t context;
    bool can_think, can_call_tools;

    char state[16];    /* "unloaded", "loading", "loaded" or "unloading" */
    char backend[128]; /* "" unless it is loaded */
    uint64_t held_bytes;
    size_t users;
    double expires_in; /* seconds, or INFINITY */
} an_model_view;

static inline bool an_model_name_is_default(const char *name) {
    return !name || !*name || strcmp(name, "default") == 0;
}

typedef void an_model_visit_fn(const an_model_view *model, void *user);

/* What the console's settings page changes. */
typedef struct {
    char model[AN_LONGEST_MODEL_NAME + 1]; /* the default; "" for none */
    char backend[256];
    char fallback[128]; /* "" for none */
} an_preferences;

/* Each that is NULL stays as it is. */
typedef struct {
    const char *model, *backend, *fallback;
} an_preference_change;

/* One or more choices to generate with one model. Every chat protocol is read into this. */
typedef struct {
    const char *model;
    anneal_request *choices; /* each takes a slot */
    size_t count;
    const char *must_think; /* if a model that cannot think is to be refused, the option that asked for it */
    int32_t context;        /* the least that the model must have, or 0 */
    double keep_s;          /* as for an_models_load */
    bool streams; /* the caller passes each piece on at once. Otherwise pieces with no logprobs may be left out. */
} an_generation_order;

typedef struct {
    char *bytes; /* they may be part of a character */
    size_t length;
} an_spelling;

/* A piece of one choice, or its result; after the last result, neither. A result lasts as long as the generation, and
 * the rest until the next event. */
typedef struct {
    size_t choice;
    const anneal_piece *piece;
    const an_spelling *spellings; /* of the piece's logprobs */
    const anneal_result *result;
} an_generation_event;

typedef struct {
    const char *model;     /* its name, with any "default" resolved */
    int32_t prompt_tokens; /* of the first choice */
    int32_t most_tokens;   /* that any one choice may make */
    double load_s;         /* spent waiting for the model */
} an_generation_view;

typedef struct an_generation an_generation;
