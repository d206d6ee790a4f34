/* records.c: a record as attributes, as a line of JSON and as a line of the log. */
#include <time.h>

#include "base/utf8.h"
#include "telemetry/inside.h"

/* ---- Attributes ---- */

typedef an_span_attribute attribute;

static void note_text(attribute **at, const char *name, const char *text) {
    if (text && *text) *(*at)++ = (attribute){name, AN_TEXT_VALUE, text, .length = strlen(text)};
}

static void note_string(attribute **at, const char *name, const json_t *string) {
    if (string)
        *(*at)++ = (attribute){name, AN_TEXT_VALUE, json_string_value(string), .length = json_string_length(string)};
}

static void note_whole(attribute **at, const char *name, double number) {
    *(*at)++ = (attribute){name, AN_WHOLE_VALUE, .number = number};
}

static void note_seconds(attribute **at, const char *name, double number) {
    if (number > 0) *(*at)++ = (attribute){name, AN_REAL_VALUE, .number = number};
}

static void note_chat(attribute **at, const an_span_record *s) {
    note_text(at, "gen_ai.operation.name", "chat");
    note_text(at, "gen_ai.provider.name", "anneal");
    *(*at)++ =
        (attribute){"gen_ai.response.finish_reasons", AN_TEXT_LIST_VALUE, s->finish, .length = strlen(s->finish)};
    note_whole(at, "gen_ai.usage.input_tokens", s->prompt_tokens);
    note_whole(at, "gen_ai.usage.output_tokens", s->completion_tokens);
    note_whole(at, "anneal.cached_tokens", s->cached_tokens);
    note_seconds(at, "anneal.first_token_s", s->first_token_s);
    note_string(at, "input.value", json_object_get(s->content, "input"));
    note_string(at, "output.value", json_object_get(s->content, "output"));
}

size_t an_span_attributes(const an_span_record *s, an_span_attribute out[AN_MOST_ATTRIBUTES]) {
    attribute *at = out;
    if (s->status) {
        note_text(&at, "http.request.method", s->method);
        note_text(&at, "http.route", s->route);
        note_whole(&at, "http.response.status_code", s->status);
    }
    note_text(&at, "error.type", s->failure);
    note_text(&at, "anneal.backend", s->backend);
    if (an_is_utf8(s->model, strlen(s->model)))
        note_text(&at, "gen_ai.request.model", s->model); /* it may have been cut */
    note_seconds(&at, "anneal.evaluation_s", s->evaluation_s);
    if (s->finish) note_chat(&at, s);
    return (size_t)(at - out);
}

/* ---- Lines. printf would take most of their time. ---- */

#define add_literal(out, text) an_buffer_add(out, text, sizeof(text) - 1)

static void add_decimal(an_buffer *out, uint64_t number, int decimals) {
    char text[24], *at = text + sizeof text;
    for (int i = 0; number || i <= decimals; i++, number /= 10) {
        if (decimals && i == decimals) *--at = '.';
        *--at = (char)('0' + number % 10);
    }
    an_buffer_add(out, at, (size_t)(text + sizeof text - at));
}

static void add_string(an_buffer *out, const char *text, size_t length) {
    size_t plain = 0;
    while (plain < length && text[plain] >= ' ' && text[plain] != '"' && text[plain] != '\\') plain++;
    if (plain < length) return an_json_write(out, json_stringn(text, length));
    add_literal(out, "\""), an_buffer_add(out, text, length), add_literal(out, "\"");
}

static void add_attribute(an_buffer *out, const attribute *a) {
    add_literal(out, "\""), an_buffer_add_text(out, a->name), add_literal(out, "\":");
    if (a->kind == AN_WHOLE_VALUE) return add_decimal(out, (uint64_t)a->number, 0);
    if (a->kind == AN_REAL_VALUE) return add_decimal(out, (uint64_t)(a->number * 1e9), 9);
    if (a->kind == AN_TEXT_LIST_VALUE) add_literal(out, "[");
    add_string(out, a->text, a->length);
    if (a->kind == AN_TEXT_LIST_VALUE) add_literal(out, "]");
}

static void add_span_line(an_buffer *out, const an_span_record *s) {
    add_literal(out, "{\"version\":1,\"kind\":\"span\",\"time_ns\":"), add_decimal(out, s->began_ns, 0);
    add_literal(out, ",\"name\":\""), an_buffer_add_text(out, s->method), add_literal(out, " "),
        an_buffer_add_text(out, s->route);
    add_literal(out, "\",\"trace_id\":\""), an_buffer_add_text(out, s->trace.trace);
    add_literal(out, "\",\"span_id\":\""), an_buffer_add_text(out, s->trace.span);
    add_literal(out, "\",\"parent_id\":\""), an_buffer_add_text(out, s->trace.parent);
    add_literal(out, "\",\"duration_ns\":"), add_decimal(out, s->ended_ns - s->began_ns, 0);
    add_literal(out, ",\"fields\":{");
    attribute attributes[AN_MOST_ATTRIBUTES];
    for (size_t i = 0, count = an_span_attributes(s, attributes); i < count; i++) {
        if (i) add_literal(out, ",");
        add_attribute(out, &attributes[i]);
    }
    add_literal(out, "}}\n");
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
        add_literal(out, " id="), an_buffer_add_text(out, s->trace.span);
        add_literal(out, " trace="), an_buffer_add_text(out, s->trace.trace);
        add_literal(out, " "), an_buffer_add_text(out, s->method), add_literal(out, " "),
            an_buffer_add_text(out, s->route);
        if (s->status) add_literal(out, " "), add_decimal(out, s->status, 0);
        add_literal(out, " "), add_decimal(out, (s->ended_ns - s->began_ns) / 1000, 3), add_literal(out, "ms");
        if (s->failure) an_buffer_printf(out, " error=%s", s->failure);
        if (s->model[0]) add_value(out, "model", json_string(s->model));
        if (s->finish)
            an_buffer_printf(out, " tokens=%d+%d finish=%s", s->prompt_tokens, s->completion_tokens, s->finish);
    }
    an_buffer_add_text(out, "\n");
}
