/* stream.h: opening a stream in two steps, for a caller that counts its memory before the work begins. */
#pragma once

#include "api/rules.h"
#include "engine/generate/generator.h"

struct anneal_stream {
    an_loaded_model *loaded;
    an_reply_rules *rules;
    an_generator *generator;
    an_sequence *sequence; /* the generator's */
    uint64_t own_bytes;    /* what the request made it hold, without what it shares with an earlier stream */
    uint64_t state_bytes;  /* what it will claim of the memory limit at first */
    bool submitted;
    const an_piece_node *current;
    size_t read;
    bool cut; /* a callback cancelled, so the result ends at what has been read */
};

/* An earlier choice of the same request, not yet submitted. What the two requests have at the same address is worked
 * out and held only once. */
typedef struct {
    const anneal_request *request;
    const anneal_stream *stream; /* NULL for none */
} an_stream_sibling;

/* Makes every check. The stream goes to anneal_stream_close, whether it is submitted or not. */
an_code an_stream_prepare(anneal_model *model, const anneal_request *request, an_stream_sibling sibling, an_meter meter,
                          anneal_stream **out, an_error *error);
an_code an_stream_submit(anneal_stream *stream, an_error *error);

/* Both steps, for a request that has been read. `conversation` is as for an_prompt_encode. */
an_code an_stream_start(anneal_model *model, const anneal_request *request, json_t *conversation, an_cancel_watch watch,
                        anneal_stream **out, an_error *error);
