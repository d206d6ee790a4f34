/* refusals.h: options that would change the answer and that anneal lacks. Each is refused by name, never dropped. */
#pragma once

#include "server/http/exchange.h"

typedef struct {
    const char *name;     /* NULL ends a table */
    const char *harmless; /* the values that ask for nothing, as JSON between spaces; or NULL */
    const char *cure;     /* what to do instead, or NULL */
} an_chat_refusal;

/* Fails on the first option of the table that the object has, unless its value is empty or harmless. */
an_code an_chat_refuse(an_exchange *x, const json_t *object, const an_chat_refusal *table);

/* Other servers' options, which clients send through every protocol. */
extern const an_chat_refusal an_chat_foreign_options[];
