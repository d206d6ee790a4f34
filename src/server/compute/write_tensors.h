/* write_tensors.h: tensors as replies spell them. Elements go straight into the reply, since a tree of JSON values
 * would take many times their size. */
#pragma once

#include "server/http/exchange.h"

/* Adds the elements as a flat array. A bool is 0 or 1, or with `booleans_as_words` false or true. */
void an_compute_write_values(an_exchange *x, const an_item *item, bool booleans_as_words);
/* Adds the elements to an open object, in the exchange's format, and closes it. */
void an_compute_write_elements(an_exchange *x, const an_item *item);
/* Adds "outputs" in the same way. If they are for the store and it cannot take them all, it keeps none. */
an_code an_compute_write_outputs(an_exchange *x, const an_items *items);
/* Says why a tensor is in the local tier, if the remote one failed. */
json_t *an_compute_add_store_fallback(json_t *object, const an_error *fallback);
