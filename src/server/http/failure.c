#include "server/http/failure.h"

#include "base/assert.h"
#include "server/http/reply.h"
#include "server/http/route.h"

typedef struct {
    unsigned status;
    const char *type;
} kind;

static kind kind_of(const an_failure *failure) {
    static const kind kinds[] = {
        [AN_MALFORMED] = {400, "invalid_request_error"},
        [AN_OVERFLOW] = {400, "invalid_request_error"},
        [AN_UNAUTHORISED] = {401, "authentication_error"},
        [AN_FORBIDDEN] = {403, "permission_error"},
        [AN_NO_MODEL] = {404, "invalid_request_error"},
        [AN_UNKNOWN_NAME] = {404, "invalid_request_error"},
        [AN_WRONG_METHOD] = {405, "invalid_request_error"},
        [AN_TOO_LARGE] = {413, "invalid_request_error"},
        [AN_REFUSED] = {422, "invalid_request_error"},
        [AN_BUSY] = {429, "rate_limit_error"},
        [AN_ABANDONED] = {499, "invalid_request_error"},
        [AN_DEVICE_FAILED] = {502, "server_error"},
        [AN_ABSENT] = {503, "server_error"},
        [AN_LATE] = {504, "server_error"},
    };
    an_reason reason = an_reason_of(failure);
    AN_ASSERT((size_t)reason < AN_COUNT(kinds) && kinds[reason].status);
    return kinds[reason];
}

unsigned an_http_failure_status(const an_failure *failure) { return kind_of(failure).status; }

const char *an_http_failure_type(const an_failure *failure) { return kind_of(failure).type; }

json_t *an_http_failure_message(const an_failure *failure, const char *overflow) {
    if (overflow && an_reason_of(failure) == AN_OVERFLOW)
        return json_sprintf("%s: %s", overflow, failure->error.message);
    return json_sprintf("%s%s%s", failure->field, failure->field[0] ? ": " : "", failure->error.message);
}

json_t *an_http_failure_json(const an_failure *failure) {
    return json_pack("{s:o, s:s, s:s?, s:s}", "message", an_http_failure_message(failure, NULL), "type",
                     an_http_failure_type(failure), "param", failure->field[0] ? failure->field : NULL, "code",
                     an_reason_name(an_reason_of(failure)));
}

void an_http_write_failure(an_exchange *x) {
    an_reason reason = an_reason_of(&x->call.failure);
    an_buffer_free(&x->reply);
    x->status = an_http_failure_status(&x->call.failure);
    x->content_type = "application/json";
    if (reason != AN_WRONG_METHOD) x->header_count = 0; /* that one keeps its Allow */
    if (reason == AN_BUSY) an_http_add_header(x, "Retry-After", "1");
    if (reason == AN_UNAUTHORISED) an_http_add_header(x, "WWW-Authenticate", "Bearer");
    /* The official clients would otherwise run the request twice more, each time for as long. */
    if (reason == AN_LATE) an_http_add_header(x, "X-Should-Retry", "false");
    an_http_write_json(x, x->protocol->error_json(x));
}
