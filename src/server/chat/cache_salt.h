/* cache_salt.h: who may share a prefix cache. What is cached shows in `cached_tokens` and in the time that a prompt
 * takes, so whoever shares it with another can confirm that one's prompt a token at a time. */
#pragma once

#include "server/http/exchange.h"

/* A digest of the caller and of `salt`, which is the request's own and may be NULL. It is in the exchange's arena. */
an_code an_chat_cache_salt(an_exchange *x, const char *salt, const char **out);
