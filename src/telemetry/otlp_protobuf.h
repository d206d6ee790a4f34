/* otlp_protobuf.h: spans in OTLP's binary form. The numbers are those of opentelemetry-proto's trace.proto. */
#pragma once

#include "telemetry/telemetry.h"

/* Appends a span, as an item of the `spans` of a ScopeSpans. */
void an_otlp_encode_span(an_buffer *spans, const an_span_record *span);
/* Wraps those spans in an ExportTraceServiceRequest. `resource` is an object of attributes. */
void an_otlp_encode_request(an_buffer *out, const an_buffer *spans, json_t *resource);

/* How many spans an ExportTraceServiceResponse says were rejected. */
uint64_t an_otlp_rejected_spans(const char *bytes, size_t length);
