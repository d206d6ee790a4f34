#include "server/ollama/protocol.h"

#include "server/http/failure.h"
#include "server/http/reply.h"

static json_t *error_json(const an_exchange *x) {
    return json_pack("{s:o}", "error",
                     an_http_failure_message(&x->call.failure, "the input length exceeds the context length"));
}

static void write_stream_error(an_exchange *x) {
    an_http_write_json(x, error_json(x));
    an_http_write_text(x, "\n");
}

const an_http_protocol an_ollama_protocol = {
    .error_json = error_json,
    .error_schema = "PlainError",
    .stream_type = "application/x-ndjson",
    .write_stream_error = write_stream_error,
};
