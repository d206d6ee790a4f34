/* fields.h: the fields of a request's objects. A failure names its field. Null counts as absent, and an absent field
 * leaves `*out` as it was. */
#pragma once

#include "server/http/exchange.h"

/* Checks that it is an object with the `required` fields, and no others but the `optional`. Spaces separate the names
 * in each list. */
an_code an_fields_expect(an_exchange *x, const json_t *object, const char *required, const char *optional);
/* Checks that it has exactly one of these. */
an_code an_fields_expect_one(an_exchange *x, const json_t *object, const char *names);

/* These read a value that is not a field, so the caller says where it lies. */
an_code an_fields_as_text(an_exchange *x, const json_t *value, const char **out);
an_code an_fields_as_whole(an_exchange *x, const json_t *value, int64_t low, int64_t high, int64_t *out);

an_code an_fields_text(an_exchange *x, const json_t *object, const char *name, const char **out);
an_code an_fields_whole(an_exchange *x, const json_t *object, const char *name, int64_t low, int64_t high,
                        int64_t *out);
an_code an_fields_number(an_exchange *x, const json_t *object, const char *name, double low, double *out);
an_code an_fields_flag(an_exchange *x, const json_t *object, const char *name, bool *out);

/* Calls `read` on each item of an array. */
typedef an_code an_fields_item_reader(an_exchange *x, const json_t *item, size_t index, void *user);
an_code an_fields_each(an_exchange *x, const json_t *object, const char *name, an_fields_item_reader *read, void *user);
/* An array of strings, in the exchange's arena. */
an_code an_fields_texts(an_exchange *x, const json_t *object, const char *name, const char ***out, size_t *count);
