/* fields.h: the fields of a request's objects. A failure names its field. Null counts as absent, and an absent field
 * leaves `*out` as it was. */
#pragma once

#include "server/exchange.h"

/* Checks that it is an object with the `required` fields, and no others but the `optional`. Spaces separate the names.
 */
an_code an_expect_fields(an_exchange *x, const json_t *object, const char *required, const char *optional);
/* Checks that it has exactly one of these. */
an_code an_expect_one(an_exchange *x, const json_t *object, const char *names);

an_code an_as_text(an_exchange *x, const json_t *value, const char **out);
an_code an_as_whole(an_exchange *x, const json_t *value, int64_t low, int64_t high, int64_t *out);

an_code an_get_text(an_exchange *x, const json_t *object, const char *name, const char **out);
an_code an_get_whole(an_exchange *x, const json_t *object, const char *name, int64_t low, int64_t high, int64_t *out);
an_code an_get_number(an_exchange *x, const json_t *object, const char *name, double low, double *out);
an_code an_get_flag(an_exchange *x, const json_t *object, const char *name, bool *out);

/* Calls `read` on each item of an array. */
typedef an_code an_item_reader(an_exchange *x, const json_t *item, size_t index, void *user);
an_code an_get_each(an_exchange *x, const json_t *object, const char *name, an_item_reader *read, void *user);
/* An array of strings, in the exchange's arena. */
an_code an_get_texts(an_exchange *x, const json_t *object, const char *name, const char ***out, size_t *count);
