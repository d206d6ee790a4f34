/* collections.h: iterating, sorting, dicts and comparing. They belong together because they call one another. */
#pragma once

#include "text/jinja/value.h"

/* What a `for` goes through, as a list. */
jinja_value an_jinja_iterate(jinja_run *run, jinja_value value);
/* `items` in the stable order of their `keys`. */
jinja_value an_jinja_sort(jinja_run *run, jinja_value items, jinja_value keys, bool descending);

/* Undefined if the run has failed; setting and getting then do nothing. */
jinja_value an_jinja_dict(jinja_run *run);
void an_jinja_set(jinja_run *run, jinja_value dict, jinja_value key, jinja_value value);
/* NULL if absent. Valid until the dict changes. */
jinja_value *an_jinja_get(jinja_run *run, jinja_value dict, jinja_value key);
/* A list of (key, value). */
jinja_value an_jinja_entries(jinja_run *run, jinja_value dict);

bool an_jinja_equal(jinja_run *run, jinja_value a, jinja_value b);
/* Negative, zero or positive. Fails for kinds that have no order. */
int an_jinja_order(jinja_run *run, jinja_value a, jinja_value b);
