/* store.h: tensors kept on the server between requests. When it is full it refuses; it never drops one early. */
#pragma once

#include "service/call.h"
#include "service/tensors.h"

enum { AN_MOST_STORED = 65536 };

typedef struct {
    char id[48];
    an_item item;
    double expires; /* on an_now's clock */
} an_stored;

/* A `ttl` of 0 is the service's own, which is also the longest. These two give a copy, whose `item` must be freed. */
an_code an_store_put(an_call *call, const an_item *item, double ttl, an_stored *out);
an_code an_store_get(an_call *call, const char *id, an_stored *out);
an_code an_store_remove(an_call *call, const char *id);
/* Oldest first. `visit` must not call the service. */
void an_each_stored(an_call *call, void (*visit)(const an_stored *stored, void *user), void *user);
