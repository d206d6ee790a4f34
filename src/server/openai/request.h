/* request.h: reads the requests of /v1/chat/completions and /v1/completions. A field that nobody knows is ignored. */
#pragma once

#include "server/chat/chat_internal.h"

/* What a request says about the form of its reply. */
typedef struct {
    size_t per_prompt; /* choices */
    bool with_usage;   /* a stream ends with the counts of tokens */
    bool echo;         /* each choice begins with its prompt */
} an_openai_options;

/* Each also makes the choices. */
an_code an_openai_read_chat(an_chat_exchange *chat, an_openai_options *options);
an_code an_openai_read_completion(an_chat_exchange *chat, an_openai_options *options);
