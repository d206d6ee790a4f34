#include "server/kserve/protocol.h"

#include "server/http/failure.h"

static json_t *error_json(const an_exchange *x) {
    return json_pack("{s:o}", "error", an_http_failure_message(&x->call.failure, NULL));
}

const an_http_protocol an_kserve_protocol = {.error_json = error_json, .error_schema = "PlainError"};
