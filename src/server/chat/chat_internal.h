/* chat_internal.h: one chat exchange. A protocol reads its request into `request` and `order`, and its codec writes the
 * generation's events in the protocol's own form. Everything between the two is shared (answer.h). */
#pragma once

#include "server/chat/logprobs.h"
#include "server/http/exchange.h"
#include "service/core/random_name.h"
#include "service/core/table.h"
#include "service/models/generation.h"

typedef struct an_chat_exchange an_chat_exchange;

/* Each function adds to the exchange's reply. */
typedef struct {
    void (*whole)(an_chat_exchange *chat);

    /* For a stream. `begin` and `end` may be NULL. */
    void (*begin)(an_chat_exchange *chat);
    void (*piece)(an_chat_exchange *chat, size_t choice, const anneal_piece *piece);
    void (*result)(an_chat_exchange *chat, size_t choice);
    void (*end)(an_chat_exchange *chat);

    size_t state_size;               /* of `codec_state`, which starts as zeros */
    void (*free_state)(void *state); /* frees what that points to; may be NULL */
} an_chat_codec;

typedef struct {
    const anneal_result *result; /* NULL until it has ended */
    an_logprob_list logprobs;    /* of the tokens whose logprobs are yet to be written */
    size_t characters;           /* in the tokens whose logprobs have been written */
} an_chat_choice;

/* A whole reply with a placeholder for each list of logprobs, and how far it has been sent. */
typedef struct {
    an_buffer text;
    size_t copied;               /* bytes of the text */
    const an_logprob_list *list; /* that is being written, or NULL */
    an_logprob_cursor cursor;
    an_logprob_form form;
} an_chat_outline;

struct an_chat_exchange {
    an_exchange *x;
    const an_chat_codec *codec;
    void *codec_state;

    /* The request */
    anneal_request request; /* what the choices have in common */
    an_generation_order order;
    json_t *conversation; /* the request's chat_json, while it is being put together */
    bool stream;

    /* The reply */
    an_random_name id;
    double began;       /* on an_now's clock */
    json_int_t created; /* seconds since 1970 */
    const char *model;
    an_generation *generation;
    an_generation_view view;
    an_chat_choice *choices;
    an_chat_outline outline;
};
