/* reply.h: writing a reply. A NULL value, or a lack of memory, is reported when the reply is sent, so nothing here
 * fails. Those that give a code give ANNEAL_OK, for a handler to end with. */
#pragma once

#include "server/http/exchange.h"

/* `name` must be static. */
void an_http_add_header(an_exchange *x, const char *name, const char *format, ...) AN_PRINTF(3);

static inline an_code an_http_write_text(an_exchange *x, const char *text) {
    an_buffer_add_text(&x->reply, text);
    return ANNEAL_OK;
}
/* Adds a comma, unless an array or an object has just begun. */
void an_http_write_comma(an_exchange *x);

/* These release the value. */
an_code an_http_write_json(an_exchange *x, json_t *value);
/* Adds an object with at least one field, short of its closing brace. */
void an_http_write_open(an_exchange *x, json_t *object);
/* Adds a server-sent event. `name` may be NULL. */
void an_http_write_event(an_exchange *x, const char *name, json_t *data);
