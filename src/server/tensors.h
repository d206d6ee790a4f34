/* tensors.h: tensors and programs as requests and replies spell them. */
#pragma once

#include "server/fields.h"
#include "service/programs/kernels.h"

#define AN_TENSOR_FIELDS "name dtype shape data values ref byte_length"
#define AN_SOURCE_FIELDS "weights backend function output_descriptors"

/* ---- read_tensors.c ---- */

an_code an_get_dtype(an_exchange *x, const json_t *object, an_type *type);
an_code an_get_shape(an_exchange *x, const json_t *object, an_type *type);
/* Each adds one tensor to `items`: from its fields, which are known to be allowed; from raw bytes; from an array. */
an_code an_read_tensor(an_exchange *x, const json_t *object, an_items *items);
an_code an_read_raw(an_exchange *x, const char *name, const an_type *type, an_span bytes, an_items *items);
an_code an_read_values(an_exchange *x, const char *name, const an_type *type, const json_t *list, an_items *items);
/* The field "inputs". */
an_code an_get_inputs(an_exchange *x, const json_t *object, an_items *items);
/* "mil" and AN_SOURCE_FIELDS. The caller frees `weights`, even after a failure. */
an_code an_get_source(an_exchange *x, const json_t *object, an_source *source);

/* ---- write_tensors.c ---- */

void an_write_values(an_exchange *x, const an_item *item);
/* Adds the elements to an open object, in the exchange's format, and closes it. */
void an_write_elements(an_exchange *x, const an_item *item);
/* Adds "outputs" in the same way. If they are for the store and it cannot take them all, it keeps none. */
an_code an_write_outputs(an_exchange *x, const an_items *items);
/* Says why a tensor is in the local tier, if the remote one failed. */
json_t *an_add_store_fallback(json_t *object, const an_error *fallback);
