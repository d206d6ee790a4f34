/* reply.c: JSON into a reply, and the status and shape of each kind of failure. */
#include <stdarg.h>

#include "server/exchange.h"
#include "service/reports.h"

static const struct {
    unsigned status;
    const char *type, *code;
} KINDS[] = {
    [AN_MALFORMED] = {400, "invalid_request_error", "malformed"},
    [AN_UNAUTHORISED] = {401, "authentication_error", "invalid_api_key"},
    [AN_FORBIDDEN] = {403, "permission_error", "forbidden"},
    [AN_UNKNOWN_NAME] = {404, "invalid_request_error", "not_found"},
    [AN_WRONG_METHOD] = {405, "invalid_request_error", "wrong_method"},
    [AN_TOO_LARGE] = {413, "invalid_request_error", "too_large"},
    [AN_REFUSED] = {422, "invalid_request_error", "refused"},
    [AN_BUSY] = {429, "rate_limit_error", "busy"},
    [AN_ABANDONED] = {499, "invalid_request_error", "cancelled"},
    [AN_DEVICE_FAILED] = {502, "server_error", "device_failed"},
    [AN_ABSENT] = {503, "server_error", "unavailable"},
    [AN_LATE] = {504, "server_error", "deadline_passed"},
};

void an_add_header(an_exchange *x, const char *name, const char *format, ...) {
    if (x->header_count == AN_COUNT(x->headers)) {
        x->reply.failed = true;
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(x->headers[x->header_count].value, sizeof x->headers->value, format, arguments);
    va_end(arguments);
    x->headers[x->header_count++].name = name;
}

an_code an_write(an_exchange *x, json_t *value) {
    an_json_write(&x->reply, value);
    return ANNEAL_OK;
}

void an_write_open(an_exchange *x, json_t *object) {
    an_json_write(&x->reply, object);
    if (!x->reply.failed) x->reply.length--;
}

void an_write_comma(an_exchange *x) {
    if (!x->reply.failed && !strchr("[{", x->reply.data[x->reply.length - 1])) an_write_plain(x, ",");
}

static json_t *message_json(const an_failure *failure) {
    return json_sprintf("%s%s%s", failure->field, failure->field[0] ? ": " : "", failure->error.message);
}

json_t *an_failure_json(const an_failure *failure) {
    an_reason reason = an_reason_of(failure);
    return json_pack("{s:o, s:s, s:s?, s:s}", "message", message_json(failure), "type", KINDS[reason].type, "param",
                     failure->field[0] ? failure->field : NULL, "code", KINDS[reason].code);
}

void an_write_failure(an_exchange *x) {
    const an_failure *failure = &x->call.failure;
    an_reason reason = an_reason_of(failure);
    an_buffer_free(&x->reply);
    x->status = KINDS[reason].status;
    x->content_type = "application/json";
    if (reason != AN_WRONG_METHOD) x->header_count = 0;
    if (reason == AN_BUSY) an_add_header(x, "Retry-After", "1");
    if (reason == AN_UNAUTHORISED) an_add_header(x, "WWW-Authenticate", "Bearer");
    json_t *error = x->kserve ? message_json(failure) : an_failure_json(failure);
    if (!x->kserve && reason == AN_REFUSED)
        error = an_json_put(error, "diagnostics", an_diagnostics_json(&x->call.diagnostics));
    an_json_write(&x->reply, json_pack("{s:o}", "error", error));
}
