/* pieces.h: a reply as the list of pieces that a stream gives its reader. */
#pragma once

#include "backend/backend.h"
#include "text/chat/reply.h"

/* A node never moves or changes, so it is read with no lock while later ones are added. */
typedef struct an_piece_node {
    anneal_piece piece;
    bool thought; /* its token is part of the think block */
    struct an_piece_node *next;
} an_piece_node;

/* Start from {0}. */
typedef struct {
    an_arena arena;
    an_piece_node *first, *last;
    size_t count;
    /* How much of the reply is in pieces already */
    size_t text_bytes, reasoning_bytes;
    size_t calls_named, calls_ended;
    size_t argument_bytes; /* of the call that has not ended */
} an_pieces;

/* The token that a piece is for. */
typedef struct {
    int32_t id;
    bool thought;
    const an_logits *logits; /* that it was chosen from */
    int32_t alternatives;    /* log-probabilities to give beside its own, or -1 for none at all */
} an_piece_token;

/* Makes a piece of whatever the reply has gained with a token. */
an_code an_pieces_add(an_pieces *pieces, const an_reply_view *reply, const an_piece_token *token, an_error *error);
/* Makes a piece of what a finished reply had held back, if there is any. */
an_code an_pieces_finish(an_pieces *pieces, const an_reply_view *reply, an_error *error);
void an_pieces_free(an_pieces *pieces);
