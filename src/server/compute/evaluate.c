#include "server/compute/evaluate.h"

#include "server/compute/kernels.h"
#include "server/compute/read_tensors.h"
#include "server/compute/write_tensors.h"
#include "server/http/charge.h"
#include "server/http/failure.h"
#include "server/http/fields.h"
#include "server/http/reply.h"
#include "service/programs/evaluate.h"
#include "service/programs/lease.h"
#include "service/programs/submissions.h"

/* ---- Evaluating ---- */

static an_code evaluate(an_exchange *x, an_lease *kernel) {
    AN_TRY(an_evaluate(&x->call, kernel, x->inputs.at, x->inputs.count, &x->outputs));
    an_http_write_open(x, json_pack("{s:s, s:f}", "backend", an_lease_describe(kernel).info->backend, "evaluation_s",
                                    x->call.evaluation_s));
    return an_compute_write_outputs(x, &x->outputs);
}

static an_code with_inputs(an_exchange *x, const char *required, an_compute_kernel_fn *answer) {
    AN_TRY(an_fields_expect(x, x->json, required, ""));
    AN_TRY(an_compute_get_inputs(x, x->json, &x->inputs));
    return an_compute_with_kernel(x, an_compute_catalog(x), answer);
}

an_code an_compute_evaluate(an_exchange *x) { return with_inputs(x, "inputs", evaluate); }

/* `outputs` is NULL if the item failed. A failure replaces whatever of the item has been written. */
static void write_item(const an_items *outputs, void *user) {
    an_exchange *x = user;
    an_http_write_comma(x);
    size_t start = x->reply.length;
    an_http_write_text(x, "{");
    if (outputs && an_compute_write_outputs(x, outputs) == ANNEAL_OK) return;
    x->reply.length = start;
    an_http_write_json(x, json_pack("{s:o}", "error", an_http_failure_json(&x->call.failure)));
}

static an_code evaluate_batch(an_exchange *x, an_lease *kernel) {
    int64_t each = 0;
    AN_TRY(an_fields_whole(x, x->json, "inputs_per_item", 1, INT32_MAX, &each));
    an_http_write_open(x, json_pack("{s:s}", "backend", an_lease_describe(kernel).info->backend));
    an_http_write_text(x, ",\"items\":[");
    AN_TRY(an_evaluate_batch(&x->call, kernel, &x->inputs, (size_t)each, write_item, x));
    return an_http_write_text(x, "]}");
}

an_code an_compute_evaluate_batch(an_exchange *x) { return with_inputs(x, "inputs inputs_per_item", evaluate_batch); }

/* ---- Submissions ---- */

/* `code` is that of the call which filled `view`. The exchange takes over the outputs even after a failure. */
static an_code write_submission(an_exchange *x, an_code code, an_submission_view *view) {
    x->outputs = view->outputs;
    AN_TRY(code);
    AN_TRY(an_http_charge_reply(x, an_items_bytes(&x->outputs)));
    json_t *all = json_pack("{s:s, s:s, s:s}", "submission_id", view->id, "state",
                            an_submission_stage_name(view->stage), "backend", view->backend);
    if (view->stage == AN_SUBMISSION_FAILED) all = an_json_put(all, "error", an_http_failure_json(&view->failure));
    if (view->stage != AN_SUBMISSION_COMPLETED) return an_http_write_json(x, all);
    an_http_write_open(x, all);
    return an_compute_write_outputs(x, &x->outputs);
}

static an_code submit(an_exchange *x, an_lease *kernel) {
    an_submission_view view = {0};
    AN_TRY(an_submission_start(&x->call, kernel, &x->inputs, &view));
    return write_submission(x, ANNEAL_OK, &view);
}

an_code an_compute_submit(an_exchange *x) { return with_inputs(x, "inputs", submit); }

an_code an_compute_get_submission(an_exchange *x) {
    an_submission_view view = {0};
    an_code code = an_submission_find(&x->call, x->name, &view);
    return write_submission(x, code, &view);
}

an_code an_compute_cancel_submission(an_exchange *x) {
    an_submission_view view = {0};
    an_code code = an_submission_cancel(&x->call, x->name, &view);
    return write_submission(x, code, &view);
}
