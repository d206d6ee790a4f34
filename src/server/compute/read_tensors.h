/* read_tensors.h: tensors as requests spell them. */
#pragma once

#include "server/http/exchange.h"

#define AN_COMPUTE_TENSOR_FIELDS "name dtype shape data values ref byte_length"

/* Each reads the field of its name, if the object has it. */
an_code an_compute_get_dtype(an_exchange *x, const json_t *object, an_type *type);
an_code an_compute_get_shape(an_exchange *x, const json_t *object, an_type *type);
an_code an_compute_get_byte_length(an_exchange *x, const json_t *object, int64_t *out);
an_code an_compute_get_inputs(an_exchange *x, const json_t *object, an_items *items);

/* Each adds one tensor to `items`. This one reads AN_COMPUTE_TENSOR_FIELDS, and the caller has checked that there is no
 * other. */
an_code an_compute_read_tensor(an_exchange *x, const json_t *object, an_items *items);
an_code an_compute_read_raw(an_exchange *x, const char *name, const an_type *type, an_http_slice bytes,
                            an_items *items);
/* From an array of numbers. With `may_nest`, the arrays within it are flattened. */
an_code an_compute_read_values(an_exchange *x, const char *name, const an_type *type, const json_t *list, bool may_nest,
                               an_items *items);
/* A file's bytes, given as base64 or as {"ref"}. */
an_code an_compute_read_file(an_exchange *x, const char *name, const json_t *value, an_items *files);
