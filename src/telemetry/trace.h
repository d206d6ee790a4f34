/* trace.h: where a piece of work stands in a trace, as W3C Trace Context has it. */
#pragma once

#include "base/error.h"

/* In hexadecimal. Zeroed, it is no trace. */
typedef struct {
    char trace[33], span[17], parent[17]; /* `parent` is "" for a root */
    bool sampled;
    bool began_here; /* at one of anneal's servers, so no caller has decided whether to sample it */
} an_trace;

typedef struct {
    char text[56];
} an_traceparent;

/* A new span under the one that `traceparent` names. If that is NULL or malformed, it begins a trace. */
an_trace an_trace_begin(const char *traceparent);
/* "" for no trace. */
an_traceparent an_traceparent_of(const an_trace *trace);
/* Nanoseconds since 1970. */
uint64_t an_wall_ns(void);
