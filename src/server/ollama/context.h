/* context.h: the `context` of /api/generate, by which a client hands the conversation back.
 *
 * Ollama's is token ids. Ours is the messages' text, so that it suits any model and any worker, and what a caller wrote
 * never comes back as a control token. The first number is 0x616E00 plus the version, which is 1. Each of the others is
 * three bytes, the first of them highest. The bytes are the system text, which may be empty, and then each prompt and
 * its reply. 0xFF ends a text, and 0xFE fills the last number. */
#pragma once

#include "server/http/exchange.h"

/* Gives a new list of messages, even after a failure. `context` may be NULL. A `system` that is not empty takes the
 * place of the context's. */
an_code an_ollama_context_read(an_exchange *x, const json_t *context, const char *system, json_t **out);
/* The texts of such a list that ends with a prompt, in the exchange's arena. */
an_code an_ollama_context_history(an_exchange *x, const json_t *messages, an_http_slice *out);
/* Adds the history and the reply that follows it, as a JSON array. */
void an_ollama_context_write(an_exchange *x, an_http_slice history, an_http_slice reply);
