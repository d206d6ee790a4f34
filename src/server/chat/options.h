/* options.h: the options that several protocols spell alike, read into the request. */
#pragma once

#include "server/chat/chat_internal.h"

/* temperature, top_p, top_k, min_p, the penalties and seed. */
an_code an_chat_read_sampling(an_chat_exchange *chat, const json_t *object);
/* One stop string, or a list of them. */
an_code an_chat_read_stops(an_chat_exchange *chat, const json_t *object, const char *name);
/* The most tokens in a reply. A negative number means no bound. */
an_code an_chat_read_max_tokens(an_chat_exchange *chat, const json_t *object, const char *name);
/* logprobs as a flag, with top_logprobs. */
an_code an_chat_read_logprobs(an_chat_exchange *chat);
/* The reply must meet the schema; with NULL, it may be any JSON object. */
an_code an_chat_set_schema(an_chat_exchange *chat, const json_t *schema);
