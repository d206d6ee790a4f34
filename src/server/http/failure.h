/* failure.h: the status and the words for each kind of failure. Each protocol puts them in a body of its own shape. */
#pragma once

#include "server/http/exchange.h"

unsigned an_http_failure_status(const an_failure *failure);
/* As OpenAI names it. */
const char *an_http_failure_type(const an_failure *failure);
/* The field at fault and the message, as one string. Clients know a full context by its words, and each protocol has
 * its own: `overflow`, unless it is NULL, goes in front of that message. */
json_t *an_http_failure_message(const an_failure *failure, const char *overflow);
/* {"message", "type", "param", "code"} */
json_t *an_http_failure_json(const an_failure *failure);

/* Replaces the reply with the call's failure. */
void an_http_write_failure(an_exchange *x);
