/* call.h: one caller's request to the service: how long it may take, and why it failed. */
#pragma once

#include <stdatomic.h>

#include "ir/diagnostics.h"
#include "service/service.h"
#include "service/tensors/tensors.h"

typedef enum {
    AN_BY_CODE, /* whichever fits the error's code */
    AN_MALFORMED,
    AN_OVERFLOW, /* of a model's context */
    AN_UNKNOWN_NAME,
    AN_NO_MODEL,
    AN_TOO_LARGE,
    AN_REFUSED, /* by the gate or a compiler */
    AN_BUSY,
    AN_DEVICE_FAILED,
    AN_ABSENT, /* a backend or Redis is unavailable, or the service is shutting down */
    AN_LATE,
    AN_ABANDONED,
    /* Only the server gives these. */
    AN_UNAUTHORISED,
    AN_FORBIDDEN,
    AN_WRONG_METHOD,
} an_reason;

typedef struct {
    an_reason reason;
    an_error error;
    char field[160];     /* the part of the request that is at fault, or "" */
    bool is_redis;       /* Redis is at fault */
    char redis_code[16]; /* if Redis answered with an error, its first word, such as OOM; or "" */
} an_failure;

an_reason an_reason_of(const an_failure *failure);
/* As callers and other machines know it. A name that is unknown gives AN_BY_CODE. */
const char *an_reason_name(an_reason reason);
an_reason an_reason_named(const char *name);

typedef struct an_call an_call;
struct an_call {
    an_service *service;
    double deadline;                /* on an_now's clock, or INFINITY */
    bool (*has_left)(void *client); /* may be NULL */
    void *client;
    /* Given an evaluation's outputs before its state changes, which a failure prevents; may be NULL. */
    an_code (*confirm)(an_call *call, const an_items *outputs);

    /* Counts the memory that the work holds for this caller, or with a negative size gives it back; may be NULL. */
    an_code (*count_bytes)(an_call *call, int64_t bytes);
    double output_weight; /* what the caller will hold for each byte of outputs, with its own copy */

    an_failure failure;
    an_diagnostics diagnostics;  /* of a program that was refused */
    json_t *relayed_diagnostics; /* the same, as a worker gave them; or NULL */
    an_span_record span;
    double evaluation_s; /* of the last one, without its wait */

    /* Only the service uses the rest. */
    bool counted;                        /* among the calls that draining waits for */
    double next_look;                    /* when to ask `has_left` again */
    uint64_t held_bytes, reserved_bytes; /* of outputs */
    atomic_int fate;                     /* one of AN_FATE_... */
};

/* A submission is either cancelled or allowed to change its lease's state, whichever comes first. */
enum { AN_FATE_OPEN, AN_FATE_CANCELLED, AN_FATE_COMMITTED };

/* Counts the call, so that draining waits for it. One that brings new work is refused while draining. */
an_code an_call_begin(an_call *call, bool brings_work);
/* Frees what the call holds. It need not have begun, or have begun with success. */
void an_call_end(an_call *call);
void an_call_forget_failure(an_call *call);
/* Starts the call's span in a trace. `traceparent` may be NULL, and the names are static. */
void an_call_begin_span(an_call *call, const char *traceparent, const char *method, const char *route);
/* Records the span. `status` is HTTP's, or 0. */
void an_call_end_span(an_call *call, unsigned status);
/* Fails if the work should stop. It is cheap enough to ask between operations. */
an_code an_call_check(an_call *call);
/* Reserves memory for the call, until it is given back or the answer is sent. */
an_code an_call_reserve(an_call *call, uint64_t bytes);
void an_call_give_back(an_call *call, uint64_t bytes);
/* Records an event for each backend that was passed over. It omits the reasons, which may quote a program. */
void an_call_note_fallbacks(const an_call *call, const char *backend, const anneal_fallback *fallbacks, size_t count);

#define AN_ERROR(call) (&(call)->failure.error)
/* Fails the call for this reason, with a formatted message. */
#define an_refuse(call, why, ...) ((call)->failure.reason = (why), an_fail(AN_ERROR(call), ANNEAL_INVALID, __VA_ARGS__))

/* Puts the name of an outer part of the request in front of the failure's field. */
void an_failure_enclose(an_failure *failure, const char *format, ...) AN_PRINTF(2);
/* These do so if `code` is a failure, and give `code` back. */
static inline an_code an_in_field(an_call *call, an_code code, const char *name) {
    if (code != ANNEAL_OK) an_failure_enclose(&call->failure, "%s", name);
    return code;
}
static inline an_code an_in_item(an_call *call, an_code code, const char *name, size_t index) {
    if (code != ANNEAL_OK) an_failure_enclose(&call->failure, "%s[%zu]", name, index);
    return code;
}
#define an_malformed(call, name, ...) an_in_field(call, an_refuse(call, AN_MALFORMED, __VA_ARGS__), name)
