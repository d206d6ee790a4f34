#include "server/anthropic/protocol.h"

#include "server/http/failure.h"
#include "server/http/reply.h"

/* For the other statuses Anthropic's names are OpenAI's. */
static const char *error_type(const an_failure *failure) {
    static const struct {
        unsigned status;
        const char *type;
    } own[] = {{404, "not_found_error"},
               {413, "request_too_large"},
               {502, "api_error"},
               {503, "overloaded_error"},
               {504, "timeout_error"}};
    for (size_t i = 0; i < AN_COUNT(own); i++)
        if (own[i].status == an_http_failure_status(failure)) return own[i].type;
    return an_http_failure_type(failure);
}

static json_t *error_json(const an_exchange *x) {
    const an_failure *failure = &x->call.failure;
    return json_pack("{s:s, s:{s:s, s:o}}", "type", "error", "error", "type", error_type(failure), "message",
                     an_http_failure_message(failure, "prompt is too long"));
}

static void write_stream_error(an_exchange *x) { an_http_write_event(x, "error", error_json(x)); }

const an_http_protocol an_anthropic_protocol = {
    .error_json = error_json,
    .error_schema = "AnthropicError",
    .stream_type = "text/event-stream",
    .write_stream_error = write_stream_error,
};
