/* records.h: a record as attributes, as a line of JSON and as a line of the log. */
#pragma once

#include "telemetry/telemetry.h"

typedef enum { AN_TELEMETRY_SPAN, AN_TELEMETRY_EVENT, AN_TELEMETRY_METRICS } an_telemetry_kind;

/* What the queue holds, and gives to the sinks. */
typedef struct {
    an_telemetry_kind kind;
    union {
        an_span_record span;
        struct {
            const char *name; /* static */
            uint64_t time_ns;
            json_t *fields;
        } event; /* metrics too, under the name "metrics" */
    };
} an_telemetry_record;

/* Empties a buffer of encoded records. It keeps its memory, since fresh pages cost more than writing does. */
static inline void an_records_clear(an_buffer *buffer) {
    if (buffer->failed || buffer->capacity > 4 << 20) an_buffer_free(buffer);
    buffer->length = 0;
}

/* Every request has attributes, so they are plain structs: a tree of JSON values would cost too much. */
typedef struct {
    const char *name;
    enum {
        AN_ATTRIBUTE_TEXT,
        AN_ATTRIBUTE_TEXT_LIST,
        AN_ATTRIBUTE_INTEGER,
        AN_ATTRIBUTE_REAL
    } kind; /* a list has one text */
    const char *text;
    size_t length;
    double number;
} an_span_attribute;

enum { AN_MOST_ATTRIBUTES = 20 };
/* Lists a span's attributes under OpenTelemetry's names, and gives their number. */
size_t an_span_attributes(const an_span_record *span, an_span_attribute out[AN_MOST_ATTRIBUTES]);
void an_records_add_json(an_buffer *out, const an_telemetry_record *record);
/* Metrics have no line in the log. */
void an_records_add_log(an_buffer *out, const an_telemetry_record *record);
