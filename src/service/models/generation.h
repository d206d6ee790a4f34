/* generation.h: the one request, and the one stream of events, behind every chat protocol. */
#pragma once

#include "service/models/models.h"

typedef struct {
    const char *model;
    anneal_request *choices; /* each takes a slot */
    size_t count;
    const char *must_think; /* the option that asks for it, if a model that cannot is to be refused */
    int32_t context;        /* the least that the model must have, or 0 */
    double keep_s;          /* as for an_load_model */
    bool streams; /* the caller passes each piece on at once. Otherwise pieces with no logprobs may be left out. */
} an_order;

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
} an_event;

typedef struct {
    const char *model;     /* its name, with any "default" resolved */
    int32_t prompt_tokens; /* of the first choice */
    int32_t most_tokens;   /* that any one choice may make */
    double load_s;         /* spent waiting for the model */
} an_generation_view;

typedef struct an_generation an_generation;

/* Admits the order, loads the model if need be, and makes every check. Free `*out` even after a failure. */
an_code an_generation_start(an_call *call, const an_order *order, an_generation **out);
an_generation_view an_generation_describe(const an_generation *generation);
an_code an_generation_next(an_generation *generation, an_event *out);
/* Stops the work that is left. Accepts NULL. */
void an_generation_free(an_generation *generation);

/* The tokens in the first choice's prompt, whether it fits or not. */
an_code an_count_tokens(an_call *call, const an_order *order, size_t *out);
