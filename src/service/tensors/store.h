/* store.h: tensors kept on the server between requests. When it is full it refuses; it never drops one early. */
#pragma once

#include "service/core/call.h"
#include "service/tensors/tensors.h"

enum { AN_MOST_STORED = 65536 };

typedef struct {
    char id[296];
    an_item item;
    double expires; /* on an_now's clock */
} an_stored;

/* These two give a copy, whose `item` must be freed. A `ttl` of 0 is the service's own, which is also the longest.
 * `fallback` says why it is in the local tier, if that is because the remote one failed; start it from {0}. */
an_code an_store_put(an_call *call, const an_item *item, double ttl, an_stored *out, an_error *fallback);
an_code an_store_get(an_call *call, const char *id, an_stored *out);
an_code an_store_remove(an_call *call, const char *id);
/* The item may have no bytes. It must not call the service. */
typedef void an_stored_fn(const an_stored *stored, void *user);
/* The local ones, oldest first, and then the remote ones. It fails only for those. */
an_code an_each_stored(an_call *call, an_stored_fn *visit, void *user);
