/* evaluate.h: evaluating a kernel or a model: at once, in a batch, or later as a submission. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_compute_evaluate, an_compute_evaluate_batch;
an_http_handler an_compute_submit, an_compute_get_submission, an_compute_cancel_submission;
