/* reply.c: JSON into a reply, and the status and shape of each kind of failure. */
#include <stdarg.h>

#include "server/exchange.h"
#include "service/programs/reports.h"

static const struct {
    unsigned status;
    const char *type;
    const char *anthropic_type; /* if it differs */
} KINDS[] = {
    [AN_MALFORMED] = {400, "invalid_request_error", NULL},
    [AN_OVERFLOW] = {400, "invalid_request_error", NULL},
    [AN_NO_MODEL] = {404, "invalid_request_error", "not_found_error"},
    [AN_UNAUTHORISED] = {401, "authentication_error", NULL},
    [AN_FORBIDDEN] = {403, "permission_error", NULL},
    [AN_UNKNOWN_NAME] = {404, "invalid_request_error", "not_found_error"},
    [AN_WRONG_METHOD] = {405, "invalid_request_error", NULL},
    [AN_TOO_LARGE] = {413, "invalid_request_error", "request_too_large"},
    [AN_REFUSED] = {422, "invalid_request_error", NULL},
    [AN_BUSY] = {429, "rate_limit_error", NULL},
    [AN_ABANDONED] = {499, "invalid_request_error", NULL},
    [AN_DEVICE_FAILED] = {502, "server_error", "api_error"},
    [AN_ABSENT] = {503, "server_error", "overloaded_error"},
    [AN_LATE] = {504, "server_error", "timeout_error"},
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
                     failure->field[0] ? failure->field : NULL, "code", an_reason_name(reason));
}

an_dialect an_dialect_of(const char *path) {
    if (strncmp(path, "/v2", 3) == 0 && (!path[3] || path[3] == '/')) return AN_KSERVE;
    if (strncmp(path, "/v1/messages", strlen("/v1/messages")) == 0) return AN_ANTHROPIC;
    return strncmp(path, "/api/", strlen("/api/")) == 0 ? AN_OLLAMA : AN_OPENAI;
}

/* Clients know an overflow by its words, and each protocol has its own. */
static json_t *body_json(const an_exchange *x) {
    const an_failure *failure = &x->call.failure;
    an_reason reason = an_reason_of(failure);
    if (x->dialect == AN_OPENAI) {
        json_t *error = an_failure_json(failure);
        json_t *relayed = x->call.relayed_diagnostics;
        if (reason == AN_REFUSED)
            error = an_json_put(error, "diagnostics",
                                relayed ? json_incref(relayed) : an_diagnostics_json(&x->call.diagnostics));
        return json_pack("{s:o}", "error", error);
    }
    const char *overflow =
        x->dialect == AN_OLLAMA ? "the input length exceeds the context length" : "prompt is too long";
    json_t *message =
        reason == AN_OVERFLOW ? json_sprintf("%s: %s", overflow, failure->error.message) : message_json(failure);
    if (x->dialect != AN_ANTHROPIC) return json_pack("{s:o}", "error", message);
    const char *type = KINDS[reason].anthropic_type ? KINDS[reason].anthropic_type : KINDS[reason].type;
    return json_pack("{s:s, s:{s:s, s:o}}", "type", "error", "error", "type", type, "message", message);
}

void an_write_event(an_exchange *x, const char *name, json_t *data) {
    if (name) an_buffer_printf(&x->reply, "event: %s\n", name);
    an_write_plain(x, "data: ");
    an_write(x, data);
    an_write_plain(x, "\n\n");
}

void an_write_late_failure(an_exchange *x) {
    if (x->dialect == AN_OLLAMA)
        an_write(x, body_json(x)), an_write_plain(x, "\n");
    else
        an_write_event(x, x->dialect == AN_ANTHROPIC ? "error" : NULL, body_json(x));
}

void an_write_failure(an_exchange *x) {
    an_reason reason = an_reason_of(&x->call.failure);
    an_buffer_free(&x->reply);
    x->status = KINDS[reason].status;
    x->content_type = "application/json";
    if (reason != AN_WRONG_METHOD) x->header_count = 0;
    if (reason == AN_BUSY) an_add_header(x, "Retry-After", "1");
    if (reason == AN_UNAUTHORISED) an_add_header(x, "WWW-Authenticate", "Bearer");
    /* The clients would otherwise run it twice more, each time as long. */
    if (reason == AN_LATE) an_add_header(x, "X-Should-Retry", "false");
    an_write(x, body_json(x));
}
