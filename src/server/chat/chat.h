/* chat.h: one chat exchange. A protocol's file reads its request into an order, and writes the events in its own form;
 * all between is shared. */
#pragma once

#include "server/chat/logprobs.h"
#include "server/fields.h"
#include "server/routes.h"
#include "service/core/table.h"
#include "service/models/generation.h"

typedef struct an_chat an_chat;

/* Each adds to the exchange's reply. */
typedef struct {
    void (*whole)(an_chat *chat);
    /* For a stream; `begin` and `end` may be NULL */
    const char *stream_type;
    void (*begin)(an_chat *chat);
    void (*piece)(an_chat *chat, size_t choice, const anneal_piece *piece);
    void (*result)(an_chat *chat, size_t choice);
    void (*end)(an_chat *chat);
} an_codec;

typedef struct {
    const anneal_result *result;
    an_logprob_list logprobs; /* of the tokens whose logprobs are yet to be written */
    size_t characters;        /* of the others */
    const char *echo;         /* text that goes before the reply, or NULL */
} an_chat_choice;

/* A whole reply is written with a placeholder for each list of logprobs, and those are filled in as it is sent. */
typedef struct {
    an_buffer outline;
    size_t copied;               /* of the outline */
    const an_logprob_list *list; /* that is being written, or NULL */
    an_logprob_cursor cursor;
    an_logprob_form form;
} an_filling;

struct an_chat {
    an_exchange *x;
    const an_codec *codec;
    anneal_request request; /* what the choices have in common */
    an_order order;
    json_t *conversation; /* the request's chat_json, while it is being put together */
    bool stream, with_usage;
    size_t per_prompt; /* choices */

    an_random_name id;
    double began;
    json_int_t created;
    const char *model;
    an_generation *generation;
    an_generation_view view;
    an_chat_choice *choices;

    an_filling filling;

    /* For a codec's own use */
    an_span history;   /* what Ollama's context is to hold before the reply; no bytes if it gives none */
    const char *block; /* the kind that is open, or NULL */
    int block_count;
    an_buffer call;
};

/* ---- chat.c ---- */

/* It lasts as long as the exchange. Reads "model", "stream" and "cache_salt", and refuses what is foreign. */
an_code an_chat_open(an_exchange *x, const an_codec *codec, bool streams_by_default, an_chat **out);
/* Makes the choices, each a copy of the request with its own seed. */
an_code an_chat_make_choices(an_chat *chat, size_t count);
/* Makes one choice if there are none, and answers. */
an_code an_chat_answer(an_chat *chat);
static inline anneal_piece an_whole_piece(const anneal_result *r) {
    return (anneal_piece){r->text,
                          r->text_length,
                          r->reasoning,
                          r->reasoning_length,
                          .tool_calls = r->tool_calls,
                          .tool_call_count = r->tool_call_count};
}
/* Adds the backend, any fallback, and the timings. */
json_t *an_chat_add_origin(const an_chat *chat, size_t choice, json_t *object);
/* The list of the logprobs that have gathered, in one form. For a whole reply it is only a placeholder. */
json_t *an_chat_logprobs(an_chat *chat, size_t choice, an_logprob_form form);
json_t *an_call_id(const an_chat *chat, const char *prefix, size_t choice, size_t index);
/* Adds a call's arguments as they were written, on one line. */
void an_write_arguments(an_exchange *x, const char *arguments);

/* ---- options.c: what several protocols spell alike ---- */

/* An option that is known, and that we can honour only at these values, written as JSON between spaces. */
typedef struct {
    const char *name; /* NULL ends a table */
    const char *harmless;
    const char *cure; /* or NULL */
} an_refusal;

an_code an_refuse_options(an_exchange *x, const json_t *object, const an_refusal *table);
/* Other servers' options, which would change the answer. */
extern const an_refusal an_foreign_options[];
/* temperature, top_p, top_k, min_p, the penalties and seed. */
an_code an_read_sampling(an_chat *chat, const json_t *object);
an_code an_read_stops(an_chat *chat, const json_t *object, const char *name);
/* A negative budget is none. */
an_code an_read_budget(an_chat *chat, const json_t *object, const char *name);
/* logprobs as a flag, with top_logprobs. */
an_code an_read_logprobs(an_chat *chat);
/* With NULL, any JSON object. */
an_code an_set_schema(an_chat *chat, const json_t *schema);
/* Sets a field of the conversation, and takes over the value. */
an_code an_converse(an_chat *chat, const char *name, json_t *value);
/* If the conversation ends with the assistant's message, the reply goes on with that. */
an_code an_continue_assistant(an_chat *chat);
/* Copies these fields of the request into it, if they are there. NULL ends the list. */
an_code an_converse_with(an_chat *chat, const char *const *names);
/* The value as JSON text, in the exchange's arena, with no digit lost. NULL if memory ran out. */
const char *an_text_of_json(an_exchange *x, const json_t *value);

/* ---- openai_request.c ---- */

an_code an_read_openai_chat(an_chat *chat);
an_code an_read_openai_completion(an_chat *chat);
/* ---- anthropic_request.c and ollama_request.c ---- */
an_code an_read_anthropic(an_chat *chat);
/* `*idle` says that there is nothing to answer: the request only loads or unloads the model. */
an_code an_read_ollama(an_chat *chat, bool is_chat, bool *idle);
/* The model's name, without the tag that Ollama's clients add. */
an_code an_read_ollama_model(an_exchange *x, const char **out);

/* ---- model_routes.c ---- */

/* As 2026-01-31T12:00:00Z. */
json_t *an_time_json(double seconds_since_1970);
json_t *an_model_json(const an_model_view *model);
