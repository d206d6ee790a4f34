/* rig.h: an anneal_model on the fake backends, and requests whose replies are checked against hash_model.h. */
#pragma once

#include "engine/fake_backend.h"

enum { RIG_CONTEXT = 8192 };

/* A set of state kinds. */
enum { WITH_PAGED = 1, WITH_WINDOW = 2, WITH_RECURRENT = 4, WITH_ALL = 7 };

/* cmocka's group set-up and tear-down. They write and remove the small folder that gives the tokenizer. */
int rig_set_up(void **state);
int rig_tear_down(void **state);

typedef struct {
    an_state_layout layout;
    const an_state_layout *fallback; /* or NULL */
    int32_t chunk;                   /* 0 means 512 */
    uint64_t page_room;              /* what the memory limit leaves for pages; 0 for plenty */
    uint64_t cache_bytes;
    bool no_draft;
} rig_options;

/* It also resets `fakes`. */
anneal_model *rig_load(const rig_options *options);
/* Frees the model, which must leave no page behind. */
void rig_unload(anneal_model *model);
/* Checks that the model says what the backend really holds, and gives the bytes of its pages. */
uint64_t rig_page_bytes(anneal_model *model);

typedef struct {
    int32_t tokens[RIG_CONTEXT];
    size_t count;
} rig_text;

/* Adds letters that depend on the seed alone. */
void rig_add_letters(rig_text *text, size_t count, uint64_t seed);
void rig_add_token(rig_text *text, int32_t token);

/* A greedy request with log-probabilities. It refers to the prompt. */
anneal_request rig_request(const rig_text *prompt, int32_t max_tokens);
/* Checks each token and its log-probability against a plain computation from the tokens before it. */
void rig_check(const anneal_request *request, const anneal_result *result);
/* Generates and checks a reply, adds it to `reply_to` unless that is NULL, and gives the cached tokens. */
size_t rig_generate(anneal_model *model, const rig_text *prompt, int32_t max_tokens, rig_text *reply_to);
