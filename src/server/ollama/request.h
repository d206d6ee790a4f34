/* request.h: reads the requests of Ollama's protocol. */
#pragma once

#include "server/chat/chat_internal.h"
#include "server/http/exchange.h"

/* The model's name, without the tag that Ollama's clients add. */
an_code an_ollama_read_model(an_exchange *x, const char **out);

/* `*idle` says that there is nothing to answer: the request only loads or unloads the model. */
an_code an_ollama_read_chat(an_chat_exchange *chat, bool *idle);
/* The same. `*history` is set if the reply is to have a "context" (context.h). */
an_code an_ollama_read_generate(an_chat_exchange *chat, bool *idle, an_http_slice *history);
