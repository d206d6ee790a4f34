#include "telemetry/records.h"

#include <time.h>

#include "base/assert.h"
#include "base/utf8.h"

/* ---- Attributes ---- */

typedef an_span_attribute attribute;

typedef struct {
    attribute *items;
    size_t count;
} attribute_list;

static void note(attribute_list *list, attribute item) {
    AN_ASSERT(list->count < AN_MOST_ATTRIBUTES);
    list->items[list->count++] = item;
}

static void note_text(attribute_list *list, const char *name, const char *text) {
    if (text && *text) note(list, (attribute){name, AN_ATTRIBUTE_TEXT, text, .length = strlen(text)});
}

static void note_string(attribute_list *list, const char *name, const json_t *string) {
    if (!string) return;
    note(list, (attribute){name, AN_ATTRIBUTE_TEXT, json_string_value(string), .length = json_string_length(string)});
}

static void note_whole(attribute_list *list, const char *name, double number) {
    note(list, (attribute){name, AN_ATTRIBUTE_INTEGER, .number = number});
}

static void note_seconds(attribute_list *list, const char *name, double number) {
    if (number > 0) note(list, (attribute){name, AN_ATTRIBUTE_REAL, .number = number});
}

static void note_chat(attribute_list *list, const an_span_record *s) {
    note_text(list, "gen_ai.operation.name", "chat");
    note_text(list, "gen_ai.provider.name", "anneal");
    note(list,
         (attribute){"gen_ai.response.finish_reasons", AN_ATTRIBUTE_TEXT_LIST, s->finish, .length = strlen(s->finish)});
    note_whole(list, "gen_ai.usage.input_tokens", s->prompt_tokens);
    note_whole(list, "gen_ai.usage.output_tokens", s->completion_tokens);
    note_whole(list, "anneal.cached_tokens", s->cached_tokens);
    note_seconds(list, "anneal.first_token_s", s->first_token_s);
    note_string(list, "input.value", json_object_get(s->content, "input"));
    note_string(list, "output.value", json_object_get(s->content, "output"));
}

size_t an_span_attributes(const an_span_record *s, an_span_attribute out[AN_MOST_ATTRIBUTES]) {
    attribute_list list = {.items = out};
    if (s->status) {
        note_text(&list, "http.request.method", s->method);
        note_text(&list, "http.route", s->route);
        note_whole(&list, "http.response.status_code", s->status);
    }
    note_text(&list, "error.type", s->failure);
    note_text(&list, "anneal.backend", s->backend);
    /* A long name was cut to fit, perhaps inside a character. */
    if (an_is_utf8(s->model, strlen(s->model))) note_text(&list, "gen_ai.request.model", s->model);
    note_seconds(&list, "anneal.evaluation_s", s->evaluation_s);
    if (s->finish) note_chat(&list, s);
    return list.count;
}

/* ---- Lines, written by hand because printf would take most of their time ---- */

#define add_literal(out, text) an_buffer_add(out, text, sizeof(text) - 1)

/* Writes number / 10^decimals. */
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
    add_literal(out, "\"");
    an_buffer_add(out, text, length);
    add_literal(out, "\"");
}

static void add_attribute(an_buffer *out, const attribute *a) {
    add_literal(out, "\"");
    an_buffer_add_text(out, a->name);
    add_literal(out, "\":");
    if (a->kind == AN_ATTRIBUTE_INTEGER) return add_decimal(out, (uint64_t)a->number, 0);
    if (a->kind == AN_ATTRIBUTE_REAL) return add_decimal(out, (uint64_t)(a->number * 1e9), 9);
    if (a->kind == AN_ATTRIBUTE_TEXT_LIST) add_literal(out, "[");
    add_string(out, a->text, a->length);
    if (a->kind == AN_ATTRIBUTE_TEXT_LIST) add_literal(out, "]");
}

static void add_span_line(an_buffer *out, const an_span_record *s) {
    add_literal(out, "{\"version\":1,\"kind\":\"span\",\"time_ns\":");
    add_decimal(out, s->began_ns, 0);
    add_literal(out, ",\"name\":\"");
    an_buffer_add_text(out, s->method);
    add_literal(out, " ");
    an_buffer_add_text(out, s->route);
    add_literal(out, "\",\"trace_id\":\"");
    an_buffer_add_text(out, s->trace.trace);
    add_literal(out, "\",\"span_id\":\"");
    an_buffer_add_text(out, s->trace.span);
    add_literal(out, "\",\"parent_id\":\"");
    an_buffer_add_text(out, s->trace.parent);
    add_literal(out, "\",\"duration_ns\":");
    add_decimal(out, s->ended_ns - s->began_ns, 0);
    add_literal(out, ",\"fields\":{");
    attribute attributes[AN_MOST_ATTRIBUTES];
    for (size_t i = 0, count = an_span_attributes(s, attributes); i < count; i++) {
        if (i) add_literal(out, ",");
        add_attribute(out, &attributes[i]);
    }
    add_literal(out, "}}\n");
}

void an_records_add_json(an_buffer *out, const an_telemetry_record *record) {
    if (record->kind == AN_TELEMETRY_SPAN) return add_span_line(out, &record->span);
    an_json_write(out, json_pack("{s:i, s:s, s:I, s:s, s:O?}", "version", 1, "kind",
                                 record->kind == AN_TELEMETRY_EVENT ? "event" : "metrics", "time_ns",
                                 (json_int_t)record->event.time_ns, "name", record->event.name, "fields",
                                 record->event.fields));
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

static void log_event(an_buffer *out, const an_telemetry_record *record) {
    json_t *fields = record->event.fields;
    add_time(out, record->event.time_ns);
    an_buffer_printf(out, " %s", record->event.name);
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at))
        add_value(out, json_object_iter_key(at), json_incref(json_object_iter_value(at)));
    add_literal(out, "\n");
}

static void log_span(an_buffer *out, const an_span_record *s) {
    add_time(out, s->ended_ns);
    add_literal(out, " id=");
    an_buffer_add_text(out, s->trace.span);
    add_literal(out, " trace=");
    an_buffer_add_text(out, s->trace.trace);
    add_literal(out, " ");
    an_buffer_add_text(out, s->method);
    add_literal(out, " ");
    an_buffer_add_text(out, s->route);
    if (s->status) {
        add_literal(out, " ");
        add_decimal(out, s->status, 0);
    }
    add_literal(out, " ");
    add_decimal(out, (s->ended_ns - s->began_ns) / 1000, 3);
    add_literal(out, "ms");
    if (s->failure) an_buffer_printf(out, " error=%s", s->failure);
    if (s->model[0]) add_value(out, "model", json_string(s->model));
    if (s->finish) an_buffer_printf(out, " tokens=%d+%d finish=%s", s->prompt_tokens, s->completion_tokens, s->finish);
    add_literal(out, "\n");
}

void an_records_add_log(an_buffer *out, const an_telemetry_record *record) {
    switch (record->kind) {
    case AN_TELEMETRY_SPAN: log_span(out, &record->span); break;
    case AN_TELEMETRY_EVENT: log_event(out, record); break;
    case AN_TELEMETRY_METRICS: break;
    }
}
