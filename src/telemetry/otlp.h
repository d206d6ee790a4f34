/* otlp.h: spans to a collector over HTTP, set up as OpenTelemetry's variables say. */
#pragma once

#include "telemetry/post.h"
#include "telemetry/telemetry.h"

typedef struct {
    an_post_destination to; /* its url is NULL if the sink is off */
    json_t *resource;
    an_buffer spans, body;
    size_t count;
    bool follows_parent; /* a caller's decision to sample or not stands */
    double ratio;        /* the share of all other traces that is kept */
} an_otlp_sink;

/* A variable that it cannot follow adds a line to `log`. */
an_code an_otlp_open(an_otlp_sink *sink, const an_telemetry_settings *settings, an_buffer *log, an_error *error);
bool an_otlp_samples(const an_otlp_sink *sink, const an_trace *trace);
/* Sends the spans that it holds, and forgets them if that worked. The collector may still have rejected some. */
bool an_otlp_send(an_poster *poster, an_otlp_sink *sink, uint64_t *rejected);
void an_otlp_clear(an_otlp_sink *sink);
void an_otlp_close(an_otlp_sink *sink);
