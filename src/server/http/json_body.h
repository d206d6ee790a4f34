/* json_body.h: a request's body as JSON. */
#pragma once

#include "server/http/exchange.h"

/* Sets `json` from the first `length` bytes of the body, which it overwrites. Nothing at all stands for {}. For a chat
 * route it is plain JSON, with integers as integers and every string in place. */
an_code an_http_json_parse(an_exchange *x, size_t length);
/* The text of a string in `json`, followed by a zero. json_string_value would give a placeholder for a long one. */
an_http_slice an_http_json_string(const an_exchange *x, const json_t *string);
/* A part of a chat route's body as JSON text, in the exchange's arena, with no digit lost. NULL if memory ran out. */
const char *an_http_json_dump(an_exchange *x, const json_t *value);
