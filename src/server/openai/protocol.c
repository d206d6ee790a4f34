#include "server/openai/protocol.h"

#include "server/http/failure.h"
#include "server/http/reply.h"
#include "service/core/reports.h"

/* A program that was refused also gets its diagnostics, from this machine or from the worker that compiled it. */
static json_t *error_json(const an_exchange *x) {
    json_t *error = an_http_failure_json(&x->call.failure);
    if (an_reason_of(&x->call.failure) == AN_REFUSED) {
        json_t *relayed = x->call.relayed_diagnostics;
        error = an_json_put(error, "diagnostics",
                            relayed ? json_incref(relayed) : an_report_diagnostics(&x->call.diagnostics));
    }
    return json_pack("{s:o}", "error", error);
}

static void write_stream_error(an_exchange *x) { an_http_write_event(x, NULL, error_json(x)); }

const an_http_protocol an_openai_protocol = {
    .error_json = error_json,
    .error_schema = "Error",
    .stream_type = "text/event-stream",
    .write_stream_error = write_stream_error,
};
