/* kserve.h: the Open Inference Protocol, over the registered models. Each has the one version, "1". */
#pragma once

#include "server/routes.h"
#include "server/tensors.h"

const char *an_v2_datatype(an_dtype dtype);
/* {"name", "datatype", "shape"} */
json_t *an_v2_tensor_json(const char *name, const an_type *type);
/* The object's "parameters", which may have only these names. NULL if it has none. */
an_code an_v2_parameters(an_exchange *x, const json_t *object, const char *names, const json_t **out);
/* Answers for the model and version in the path. */
an_code an_v2_with_model(an_exchange *x, an_kernel_answer_fn *answer);
