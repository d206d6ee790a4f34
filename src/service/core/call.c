#include "service/core/call.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/assert.h"
#include "base/clock.h"
#include "service/core/service_internal.h"

/* Looking at a socket costs as much as a small evaluation. */
static const double SECONDS_BETWEEN_LOOKS = 0.01;

an_reason an_reason_of(const an_failure *failure) {
    if (failure->reason != AN_BY_CODE) return failure->reason;
    an_code code = failure->error.code;
    if (code == ANNEAL_INVALID) return AN_MALFORMED;
    if (code == ANNEAL_UNSUPPORTED) return AN_REFUSED;
    if (code == ANNEAL_NOT_FOUND) return AN_UNKNOWN_NAME;
    if (code == ANNEAL_NO_MEMORY || code == ANNEAL_LIMIT) return AN_TOO_LARGE;
    if (code == ANNEAL_UNAVAILABLE) return AN_ABSENT;
    return AN_DEVICE_FAILED;
}

static const char *const REASONS[] = {
    [AN_BY_CODE] = "",
    [AN_MALFORMED] = "malformed",
    [AN_OVERFLOW] = "context_length_exceeded",
    [AN_UNKNOWN_NAME] = "not_found",
    [AN_NO_MODEL] = "model_not_found",
    [AN_TOO_LARGE] = "too_large",
    [AN_REFUSED] = "refused",
    [AN_BUSY] = "busy",
    [AN_DEVICE_FAILED] = "device_failed",
    [AN_ABSENT] = "unavailable",
    [AN_LATE] = "deadline_passed",
    [AN_ABANDONED] = "cancelled",
    [AN_UNAUTHORISED] = "invalid_api_key",
    [AN_FORBIDDEN] = "forbidden",
    [AN_WRONG_METHOD] = "wrong_method",
};

const char *an_reason_name(an_reason reason) { return REASONS[reason]; }

an_reason an_reason_named(const char *name) {
    for (size_t i = 0; i < AN_COUNT(REASONS); i++)
        if (strcmp(REASONS[i], name) == 0) return (an_reason)i;
    return AN_BY_CODE;
}

void an_call_forget_failure(an_call *call) {
    call->failure = (an_failure){0};
    an_diagnostics_free(&call->diagnostics);
    json_decref(call->relayed_diagnostics);
    call->relayed_diagnostics = NULL;
}

void an_call_begin_span(an_call *call, const char *traceparent, const char *method, const char *route) {
    call->span = (an_span_record){an_trace_begin(traceparent), method, route, .began_ns = an_wall_ns()};
}

void an_call_end_span(an_call *call, unsigned status) {
    an_span_record *span = &call->span;
    span->status = status;
    span->ended_ns = an_max(an_wall_ns(), span->began_ns);
    if (call->failure.error.code != ANNEAL_OK) span->failure = an_reason_name(an_reason_of(&call->failure));
    an_telemetry_record_span(call->service->settings.telemetry, span);
}

void an_failure_enclose(an_failure *failure, const char *format, ...) {
    char outer[sizeof failure->field];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(outer, sizeof outer, format, arguments);
    va_end(arguments);
    an_error path; /* an_error_set keeps the shortened text valid UTF-8 */
    an_error_set(&path, ANNEAL_OK, "%.60s%s%.90s", outer, failure->field[0] ? "." : "", failure->field);
    (void)snprintf(failure->field, sizeof failure->field, "%.159s", path.message);
}

an_code an_call_begin(an_call *call, bool brings_work) {
    an_service *service = call->service;
    pthread_mutex_lock(&service->lock);
    call->counted = !(brings_work && service->usage.draining);
    if (call->counted) service->usage.calls++;
    pthread_mutex_unlock(&service->lock);
    call->next_look = an_now() + SECONDS_BETWEEN_LOOKS;
    return call->counted ? ANNEAL_OK : an_refuse(call, AN_ABSENT, "the server is shutting down");
}

void an_call_end(an_call *call) {
    an_call_forget_failure(call);
    if (!call->counted) return;
    pthread_mutex_lock(&call->service->lock);
    AN_ASSERT(call->service->usage.calls > 0);
    call->service->usage.calls--;
    pthread_mutex_unlock(&call->service->lock);
}

an_code an_call_check(an_call *call) {
    if (atomic_load(&call->fate) == AN_FATE_CANCELLED) return an_refuse(call, AN_ABANDONED, "the work was cancelled");
    if (atomic_load(&call->service->stopping)) return an_refuse(call, AN_ABSENT, "the server is shutting down");
    double now = an_now();
    if (now >= call->deadline) return an_refuse(call, AN_LATE, "the deadline passed");
    if (!call->has_left || now < call->next_look) return ANNEAL_OK;
    if (call->has_left(call->client)) return an_refuse(call, AN_ABANDONED, "the client has left");
    call->next_look = now + SECONDS_BETWEEN_LOOKS;
    return ANNEAL_OK;
}

an_code an_call_reserve(an_call *call, uint64_t bytes) {
    return call->count_bytes ? call->count_bytes(call, (int64_t)bytes) : ANNEAL_OK;
}

void an_call_give_back(an_call *call, uint64_t bytes) {
    if (call->count_bytes) (void)call->count_bytes(call, -(int64_t)bytes);
}

void an_call_note_fallbacks(const an_call *call, const char *backend, const anneal_fallback *fallbacks, size_t count) {
    for (size_t i = 0; i < count; i++)
        an_telemetry_record_event(
            call->service->settings.telemetry, "fallback",
            json_pack("{s:s, s:s, s:s}", "id", call->span.trace.span, "from", fallbacks[i].from, "to", backend));
}
