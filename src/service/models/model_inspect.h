/* model_inspect.h: what a model's folder says, without loading it.
 *
 * Opening a folder reads its tokenizer, which is slow and takes memory. So callers take turns, and the findings are
 * cached until one of the folder's files changes. */
#pragma once

#include "api/load.h"
#include "service/models/model_location.h"

an_code an_model_inspections_open(an_service *service, an_error *error);
/* It may be called without an open. */
void an_model_inspections_close(an_service *service);

/* Validates the folder, and fills in the view's architecture, sizes, time and digest. */
an_code an_model_inspect(an_call *call, an_model_location *location);
/* Does the same, and also fills in the context and abilities that it would have with the service's options. */
an_code an_model_inspect_abilities(an_call *call, an_model_location *location);
/* Says what a load with these options will hold. For a whole model it does what an_model_inspect does too, but always
 * from the files as they are now. A `text_only` load needs no weights. */
an_code an_model_measure(an_call *call, an_model_location *location, const anneal_load_options *options,
                         an_load_estimate *out);
/* Fails the call with the library's error from a load of this model. */
an_code an_model_load_failed(an_call *call, const an_model_location *location, const an_error *cause);
