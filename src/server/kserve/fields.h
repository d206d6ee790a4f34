/* fields.h: tensors and parameters as KServe's Open Inference Protocol spells them. */
#pragma once

#include "server/http/exchange.h"

/* NULL for a type that the protocol lacks. */
const char *an_kserve_datatype(an_dtype dtype);
/* A size that varies is -1. */
json_t *an_kserve_shape_json(const an_type *type);
/* {"name", "datatype", "shape"} */
json_t *an_kserve_tensor_json(const char *name, const an_type *type);
/* The object's "parameters", which may have only these names. NULL if it has none. */
an_code an_kserve_parameters(an_exchange *x, const json_t *object, const char *names, const json_t **out);
