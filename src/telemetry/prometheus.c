#include "telemetry/prometheus.h"

static const double EDGES[AN_PROMETHEUS_BUCKETS] = {0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05,
                                                    0.1,    0.25,   0.5,   1,     2.5,  10,    60};

static void observe(an_prometheus_histogram *h, double seconds) {
    if (seconds <= 0) return;
    size_t i = 0;
    while (i < AN_PROMETHEUS_BUCKETS && seconds > EDGES[i]) i++;
    if (i < AN_PROMETHEUS_BUCKETS) h->buckets[i]++;
    h->count++;
    h->sum += seconds;
}

void an_prometheus_count(an_prometheus_counts *t, const an_span_record *s) {
    size_t i = 0;
    while (i < t->series && !(t->requests[i].route == s->route && t->requests[i].method == s->method &&
                              t->requests[i].status == s->status))
        i++;
    if (i == t->series && i < AN_PROMETHEUS_SERIES) {
        t->requests[i].method = s->method;
        t->requests[i].route = s->route;
        t->requests[i].status = s->status;
        t->series++;
    }
    if (i < t->series) t->requests[i].count++;
    t->request_count++;
    if (s->failure) t->failure_count++;
    observe(&t->request, (double)(s->ended_ns - s->began_ns) / 1e9);
    observe(&t->evaluation, s->evaluation_s);
    observe(&t->first_token, s->first_token_s);
    observe(&t->token, s->token_s);
}

static void write_head(const char *name, const char *help, const char *type, an_buffer *out) {
    an_buffer_printf(out, "# HELP anneal_%s %s.\n# TYPE anneal_%s %s\n", name, help, name, type);
}

static void write_histogram(const char *name, const char *help, const an_prometheus_histogram *h, an_buffer *out) {
    write_head(name, help, "histogram", out);
    double below = 0;
    for (size_t i = 0; i < AN_PROMETHEUS_BUCKETS; i++) {
        below += (double)h->buckets[i];
        an_buffer_printf(out, "anneal_%s_bucket{le=\"%g\"} %.0f\n", name, EDGES[i], below);
    }
    an_buffer_printf(out, "anneal_%s_bucket{le=\"+Inf\"} %.0f\nanneal_%s_sum %.9g\nanneal_%s_count %.0f\n", name,
                     (double)h->count, name, h->sum, name, (double)h->count);
}

void an_prometheus_write_counts(const an_prometheus_counts *t, an_buffer *out) {
    write_head("requests_total", "Requests that have ended", "counter", out);
    for (size_t i = 0; i < t->series; i++)
        an_buffer_printf(out, "anneal_requests_total{method=\"%s\",route=\"%s\",status=\"%u\"} %.0f\n",
                         t->requests[i].method, t->requests[i].route, t->requests[i].status,
                         (double)t->requests[i].count);
    write_histogram("request_duration_seconds", "From a request's head to the end of its reply", &t->request, out);
    write_histogram("evaluation_duration_seconds", "A request's last evaluation, without its wait", &t->evaluation,
                    out);
    write_histogram("time_to_first_token_seconds", "From a chat request to its first token", &t->first_token, out);
    write_histogram("time_per_output_token_seconds", "A reply's mean time for each token after the first", &t->token,
                    out);
}

void an_prometheus_write_metrics(const an_metric *m, an_buffer *out) {
    for (; m->name; m++) {
        write_head(m->name, m->help, strstr(m->name, "_total") ? "counter" : "gauge", out);
        an_buffer_printf(out, "anneal_%s %.17g\n", m->name, m->value);
    }
}
