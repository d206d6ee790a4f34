/* prompt.h: from a request to the ids that the model is given. Every entry point comes through here. */
#pragma once

#include "api/model.h"

typedef struct {
    an_tokens tokens;
    const an_think_markers *think_markers; /* NULL unless the reply may have a think block */
    bool in_reasoning;                     /* the prompt has opened that block */
    bool continues;                        /* the prompt ends inside a message */
    bool think;                            /* the model was asked to think */
    json_t *chat;                          /* the request that was rendered, or NULL */
} an_encoded_prompt;

/* Call it even after a failure. */
void an_encoded_prompt_free(an_encoded_prompt *encoded);

/* The tokens that a request must have room to answer with. */
size_t an_prompt_answer_room(const anneal_request *request);
an_code an_prompt_check_ids(const an_loaded_model *loaded, const int32_t *ids, size_t count, an_error *error);

/* Adds messages to a JSON array. */
an_code an_prompt_append_messages(json_t *array, const anneal_message *messages, size_t count, an_error *error);
an_code an_prompt_append_message(json_t *array, const char *role, const char *content, size_t length, an_error *error);

/* `conversation`, if not NULL, is an array of messages that stands for the request's. With `must_fit`, a prompt that is
 * empty or leaves no room to answer is refused. */
an_code an_prompt_encode(const an_loaded_model *loaded, const anneal_request *request, json_t *conversation,
                         bool must_fit, an_encoded_prompt *out, an_error *error);
