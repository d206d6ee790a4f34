/* rules.h: what a reply must keep to: its stop strings and its grammar. They can be large and never change, so the
 * choices of one request share them. */
#pragma once

#include "api/prompt.h"
#include "text/chat/reply.h"
#include "text/constraint/grammar_request.h"

typedef struct {
    atomic_size_t references;
    an_stops stops;
    an_request_grammar grammar;
    const an_token_tree *tree; /* NULL if the reply may be anything */
    an_reply_options reply;
} an_reply_rules;

/* With one reference. Release `*out` even after a failure. */
an_code an_rules_new(an_loaded_model *loaded, const anneal_request *request, const an_encoded_prompt *prompt,
                     an_meter meter, an_reply_rules **out, an_error *error);
an_reply_rules *an_rules_share(an_reply_rules *rules);
/* Accepts NULL. */
void an_rules_release(an_reply_rules *rules);
size_t an_rules_bytes(const an_reply_rules *rules);
