/* prometheus.h: what is counted about requests, and the text format. Labels hold only our own static strings. */
#pragma once

#include "telemetry/telemetry.h"

enum { AN_PROMETHEUS_BUCKETS = 14, AN_PROMETHEUS_SERIES = 512 };

typedef struct {
    uint64_t buckets[AN_PROMETHEUS_BUCKETS], count;
    double sum;
} an_prometheus_histogram;

typedef struct {
    struct {
        const char *method, *route;
        unsigned status;
        uint64_t count;
    } requests[AN_PROMETHEUS_SERIES];
    size_t series;
    uint64_t request_count, failure_count;
    an_prometheus_histogram request, evaluation, first_token, token;
} an_prometheus_counts;

void an_prometheus_count(an_prometheus_counts *counts, const an_span_record *span);
void an_prometheus_write_counts(const an_prometheus_counts *counts, an_buffer *out);
void an_prometheus_write_metrics(const an_metric *metrics, an_buffer *out);
