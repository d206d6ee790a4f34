/* inside.h: between the queue and its sinks. Only the queue's thread touches a sink. */
#pragma once

#include <curl/curl.h>
#include <stdatomic.h>

#include "base/process.h"
#include "telemetry/telemetry.h"

typedef enum { AN_SPAN, AN_EVENT, AN_METRICS } an_record_kind;

typedef struct {
    an_record_kind kind;
    an_span_record span; /* of the other kinds: `ended_ns` is the time, `route` the name, and `content` the fields */
} an_entry_record;

/* Keeps a batch's room, since fresh pages cost more than writing the records does. */
static inline void an_empty_batch(an_buffer *buffer) {
    if (buffer->failed || buffer->capacity > 4 << 20) an_buffer_free(buffer);
    buffer->length = 0;
}

/* ---- records.c ---- */

/* There are some for every request, so they are written without building a tree of values. */
typedef struct {
    const char *name;
    enum { AN_TEXT_VALUE, AN_TEXT_LIST_VALUE, AN_WHOLE_VALUE, AN_REAL_VALUE } kind; /* a list has one text */
    const char *text;
    size_t length;
    double number;
} an_span_attribute;

enum { AN_MOST_ATTRIBUTES = 20 };
/* By OpenTelemetry's names. Gives their number. */
size_t an_span_attributes(const an_span_record *span, an_span_attribute out[AN_MOST_ATTRIBUTES]);
void an_add_json_line(an_buffer *out, const an_entry_record *record);
/* Nothing for metrics. */
void an_add_log_line(an_buffer *out, const an_entry_record *record);

/* ---- protobuf.c ---- */

/* Adds one to the `spans` of a ScopeSpans. */
void an_add_otlp_span(an_buffer *spans, const an_span_record *span);
/* An ExportTraceServiceRequest. `resource` is an object of attributes. */
void an_wrap_otlp_spans(an_buffer *out, const an_buffer *spans, json_t *resource);

/* From an ExportTraceServiceResponse. */
uint64_t an_rejected_spans(const char *bytes, size_t length);

/* ---- prometheus.c ---- */

enum { AN_BUCKETS = 14, AN_MOST_SERIES = 512 };

typedef struct {
    uint64_t buckets[AN_BUCKETS], count;
    double sum;
} an_histogram;

typedef struct {
    struct {
        const char *method, *route;
        unsigned status;
        uint64_t count;
    } requests[AN_MOST_SERIES];
    size_t series;
    uint64_t request_count, failure_count;
    an_histogram request, evaluation, first_token, token;
} an_tallies;

void an_tally(an_tallies *tallies, const an_span_record *span);
void an_write_tallies(const an_tallies *tallies, an_buffer *out);
void an_write_metrics(const an_metric *metrics, an_buffer *out);

/* ---- local.c ---- */

typedef struct {
    char *path;
    uint64_t file_bytes;
    an_error failure; /* the last */
} an_local_sink;

/* Whole lines. False if they could not be written. */
bool an_local_write(an_local_sink *sink, const an_buffer *lines);

/* ---- post.c ---- */

/* An address that may be down, and when to try it again. */
typedef struct {
    char *url;
    struct curl_slist *headers;
    double timeout_s, not_before, backoff_s;
    bool retryable; /* the last failure may pass */
    an_error failure;
} an_destination;

typedef struct {
    CURLM *multi;
    _Atomic double hurry_until; /* when a flush must be over, or 0 */
} an_poster;

bool an_add_post_header(an_destination *to, const char *name, const char *value);
/* To `to->url` and `path`. True for a 2xx. While a flush waits, it takes at most half of the time that is left. */
bool an_post(an_poster *poster, an_destination *to, const char *path, const an_buffer *body, an_buffer *reply);
/* Counts a failure that the reply's text showed. */
void an_post_failed(an_destination *to, const char *why);
void an_destination_free(an_destination *to);

/* ---- otlp.c ---- */

typedef struct {
    an_destination to; /* its url is NULL if the sink is off */
    json_t *resource;
    an_buffer spans, body;
    size_t count;
    bool follows_parent; /* the sampler: a caller's decision stands, and otherwise this part of traces is kept */
    double ratio;
} an_otlp_sink;

/* A variable that it cannot follow adds a line to `log`. */
an_code an_otlp_open(an_otlp_sink *sink, const an_telemetry_settings *settings, an_buffer *log, an_error *error);
bool an_otlp_samples(const an_otlp_sink *sink, const an_trace *trace);
/* Sends the spans that it holds, and forgets them if that worked. The collector may still have rejected some. */
bool an_otlp_send(an_poster *poster, an_otlp_sink *sink, uint64_t *rejected);
void an_otlp_forget(an_otlp_sink *sink);
void an_otlp_close(an_otlp_sink *sink);

/* ---- wandb_settings.c ---- */

/* Looks for one of the `wandb` package's settings, such as "base_url", wherever that does. `out` stays empty if it is
 * nowhere. It fails if a file that might have it cannot be read. */
an_code an_wandb_setting(const char *name, an_buffer *out, an_error *error);
/* The same in the text of an INI file, or with NULL for `section` in lines of NAME=VALUE. False if it is neither. */
bool an_find_setting(const char *text, const char *section, const char *name, an_buffer *out);

/* ---- wandb.c ---- */

typedef struct {
    bool asked;
    const char *why_off; /* or NULL */
    bool offline;        /* it is off because its mode says so, which is no failure */
    an_error trouble;    /* with its settings */
    an_destination api;
    an_otlp_sink weave;
    char project[256], entity[256], run[33];
    const char *role;
    bool started;
    uint64_t began_ns;
    json_int_t offset; /* lines of the history that the service has */
    json_t *history, *summary;
    an_buffer run_lines, span_lines; /* what has not been sent, as the local sink would have it */
} an_wandb_sink;

an_code an_wandb_open(an_wandb_sink *sink, const an_telemetry_settings *settings, an_error *error);
void an_wandb_add(an_wandb_sink *sink, const an_entry_record *record);
/* Empties the sink. What it could not send is added to `unsent`, and then it gives the reason; otherwise NULL. */
const char *an_wandb_send(an_poster *poster, an_wandb_sink *sink, bool finish, an_buffer *unsent);
void an_wandb_close(an_wandb_sink *sink);

/* ---- sinks.c ---- */

typedef struct {
    an_telemetry_settings settings;
    an_local_sink local;
    an_otlp_sink otlp;
    an_wandb_sink wandb;
    an_poster poster;
    an_buffer log, lines;
    double next_otlp, next_wandb;
    bool said_local, said_otlp, said_wandb; /* that it is failing */
    atomic_uint_fast64_t dropped;
    uint64_t missed; /* times that the log or W&B did not get what was meant for it */
} an_sinks;

an_code an_sinks_open(an_sinks *sinks, const an_telemetry_settings *settings, an_error *error);
bool an_sinks_want(const an_sinks *sinks, an_record_kind kind);
void an_sinks_add(an_sinks *sinks, const an_entry_record *record);
typedef enum { AN_WHEN_DUE, AN_FLUSH, AN_FINISH, AN_LAST } an_urgency;
/* False if records are still held for a sink that has not taken them. */
bool an_sinks_send(an_sinks *sinks, an_urgency urgency);
void an_sinks_close(an_sinks *sinks);
