/* records.c: a record as attributes, as a line of JSON and as a line of the log. */
#include <time.h>

#include "telemetry/inside.h"

static json_t *add_text(json_t *all, const char *name, const char *text) {
    json_t *value = text && *text ? json_string(text) : NULL;
    return value ? an_json_put(all, name, value) : all;
}

static json_t *add_chat(json_t *all, const an_span_record *s) {
    json_t *more =
        json_pack("{s:s, s:s, s:[s], s:i, s:i, s:i, s:f, s:O*, s:O*}", "gen_ai.operation.name", "chat",
                  "gen_ai.provider.name", "anneal", "gen_ai.response.finish_reasons", s->finish,
                  "gen_ai.usage.input_tokens", s->prompt_tokens, "gen_ai.usage.output_tokens", s->completion_tokens,
                  "anneal.cached_tokens", s->cached_tokens, "anneal.first_token_s", s->first_token_s, "input.value",
                  json_object_get(s->content, "input"), "output.value", json_object_get(s->content, "output"));
    (void)json_object_update_new(all, more);
    return all;
}

json_t *an_span_attributes(const an_span_record *s) {
    bool is_http = s->route[0] == '/';
    json_t *all = is_http ? json_pack("{s:s, s:s, s:i}", "http.request.method", s->method, "http.route", s->route,
                                      "http.response.status_code", (int)s->status)
                          : json_object();
    all = add_text(add_text(add_text(all, "error.type", s->failure), "anneal.backend", s->backend),
                   "gen_ai.request.model", s->model);
    if (s->evaluation_s > 0) all = an_json_put(all, "anneal.evaluation_s", json_real(s->evaluation_s));
    return s->finish ? add_chat(all, s) : all;
}

/* By hand, as there is one for each request. Its own strings need no escapes. */
static void add_span_line(an_buffer *out, const an_span_record *s) {
    an_buffer_printf(
        out,
        "{\"version\":1,\"kind\":\"span\",\"time_ns\":%llu,\"name\":\"%s %s\",\"trace_id\":\"%s\",\"span_id\":\"%s\","
        "\"parent_id\":\"%s\",\"duration_ns\":%llu,\"fields\":",
        (unsigned long long)s->began_ns, s->method, s->route, s->trace.trace, s->trace.span, s->trace.parent,
        (unsigned long long)(s->ended_ns - s->began_ns));
    an_json_write(out, an_span_attributes(s));
    an_buffer_add_text(out, "}\n");
}

void an_add_json_line(an_buffer *out, const an_entry_record *record) {
    const an_span_record *s = &record->span;
    if (record->kind == AN_SPAN) return add_span_line(out, s);
    an_json_write(out, json_pack("{s:i, s:s, s:I, s:s, s:O?}", "version", 1, "kind",
                                 record->kind == AN_EVENT ? "event" : "metrics", "time_ns", (json_int_t)s->ended_ns,
                                 "name", s->route, "fields", s->content));
    an_buffer_add_text(out, "\n");
}

/* In ASCII, so that no name can drive a terminal or forge a line. Releases the value. */
static void add_value(an_buffer *out, const char *name, json_t *value) {
    char text[1200];
    size_t length = json_dumpb(value, text, sizeof text, JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    if (length && length <= sizeof text) an_buffer_printf(out, " %s=%.*s", name, (int)length, text);
    json_decref(value);
}

static void add_time(an_buffer *out, uint64_t ns) {
    static _Thread_local time_t second;
    static _Thread_local char text[40];
    struct tm parts;
    if (second != (time_t)(ns / 1000000000)) {
        second = (time_t)(ns / 1000000000);
        if (gmtime_r(&second, &parts)) (void)strftime(text, sizeof text, "anneal: %Y-%m-%dT%H:%M:%SZ", &parts);
    }
    an_buffer_add_text(out, text);
}

void an_add_log_line(an_buffer *out, const an_entry_record *record) {
    const an_span_record *s = &record->span;
    if (record->kind == AN_METRICS) return;
    add_time(out, s->ended_ns);
    if (record->kind == AN_EVENT) {
        an_buffer_printf(out, " %s", s->route);
        for (void *at = json_object_iter(s->content); at; at = json_object_iter_next(s->content, at))
            add_value(out, json_object_iter_key(at), json_incref(json_object_iter_value(at)));
    } else {
        char line[256];
        unsigned long microseconds = (s->ended_ns - s->began_ns) / 1000;
        (void)snprintf(line, sizeof line, " id=%s trace=%s %s %s %.0u%s%lu.%03lums", s->trace.span, s->trace.trace,
                       s->method, s->route, s->status, s->status ? " " : "", microseconds / 1000, microseconds % 1000);
        an_buffer_add_text(out, line);
        if (s->failure) an_buffer_printf(out, " error=%s", s->failure);
        if (s->model[0]) add_value(out, "model", json_string(s->model));
        if (s->finish)
            an_buffer_printf(out, " tokens=%d+%d finish=%s", s->prompt_tokens, s->completion_tokens, s->finish);
    }
    an_buffer_add_text(out, "\n");
}
