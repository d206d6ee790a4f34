/* answer.h: runs a chat exchange. A protocol's handler opens one, reads its request into it, and has it answered. */
#pragma once

#include "server/chat/chat_internal.h"
#include "server/http/exchange.h"

/* It lasts as long as the exchange. Reads "model", "stream" and "cache_salt", and refuses other servers' options. */
an_code an_chat_exchange_open(an_exchange *x, const an_chat_codec *codec, bool streams_by_default,
                              an_chat_exchange **out);
/* Makes the choices, each a copy of the request with its own seed. Call it at most once, after the request is read. */
an_code an_chat_exchange_make_choices(an_chat_exchange *chat, size_t count);
/* Makes one choice if there are none, generates, and writes the reply or begins its stream. */
an_code an_chat_exchange_answer(an_chat_exchange *chat);
