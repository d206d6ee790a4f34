/* telemetry.h: spans, metrics and events, behind one bounded queue.
 *
 * Recording never waits for a sink: one thread of its own writes to them all, and what finds the queue full is dropped
 * and counted. Any thread may call these, and each accepts a NULL telemetry. */
#pragma once

#include "base/json.h"
#include "telemetry/trace.h"

typedef struct an_telemetry an_telemetry;

/* The strings must outlive the telemetry. The rest of the settings come from the WANDB_ and OTEL_ variables. */
typedef struct {
    const char *role;      /* "serve" or "worker" */
    const char *directory; /* of the local sink. With NULL, it holds only what W&B did not take. */
    uint64_t file_bytes;   /* at which that sink's file is rotated */
    const char *wandb;     /* a project, or entity/project; NULL for none */
    const char *otlp;      /* a collector's base address, or NULL */
    bool content;          /* spans of chat hold the prompt and the reply */
    bool quiet;            /* no log line */
} an_telemetry_settings;

/* One request, or one job of a worker. Zero is "not known" in every field that follows the status. */
typedef struct {
    an_trace trace;
    const char *method, *route; /* static strings, which are compared by address */
    uint64_t began_ns, ended_ns;
    unsigned status;     /* as HTTP has it, or 0 */
    const char *failure; /* a static code */
    char backend[128], model[192];
    double evaluation_s;
    int32_t prompt_tokens, cached_tokens, completion_tokens;
    const char *finish; /* static */
    double first_token_s, token_s;
    json_t *content; /* {"input", "output"}, only if the settings ask for it */
} an_span_record;

typedef struct {
    const char *name; /* after "anneal_"; one that ends in "_total" is a counter. NULL ends a list. */
    const char *help;
    double value;
} an_metric;

an_code an_telemetry_new(const an_telemetry_settings *settings, an_telemetry **out, an_error *error);
/* Flushes, finishes the run, and frees it. It gives up on a sink after 5 s. */
void an_telemetry_free(an_telemetry *telemetry);
bool an_telemetry_wants_metrics(const an_telemetry *telemetry);
bool an_telemetry_wants_content(const an_telemetry *telemetry);

/* These take over `content` and `fields`. */
void an_telemetry_record_span(an_telemetry *telemetry, const an_span_record *span);
void an_telemetry_record_event(an_telemetry *telemetry, const char *name, json_t *fields);
void an_telemetry_record_metrics(an_telemetry *telemetry, const an_metric *metrics);

/* Waits, for less than 5 s, until every sink has had all that was recorded before. False if one hangs or has not taken
 * it, or if a record was lost since the last flush. With `finish`, the W&B run then ends, and later records begin
 * another. */
bool an_telemetry_flush(an_telemetry *telemetry, bool finish);
uint64_t an_telemetry_dropped(an_telemetry *telemetry);
/* These metrics and its own, in Prometheus's text format. */
void an_telemetry_write_prometheus(an_telemetry *telemetry, const an_metric *metrics, an_buffer *out);
