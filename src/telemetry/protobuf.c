/* protobuf.c: spans in OTLP's binary form. The numbers are those of opentelemetry-proto's trace.proto. */
#include <stdlib.h>

#include "telemetry/inside.h"

enum { VARINT = 0, FIXED64 = 1, SIZED = 2, SPAN_KIND_SERVER = 2, STATUS_ERROR = 2 };

static void add_varint(an_buffer *out, uint64_t value) {
    uint8_t bytes[10];
    size_t count = 0;
    do bytes[count++] = (uint8_t)((value & 0x7F) | (value > 0x7F ? 0x80 : 0));
    while (value >>= 7);
    an_buffer_add(out, bytes, count);
}

static void add_number(an_buffer *out, unsigned field, uint64_t value) {
    add_varint(out, field << 3 | VARINT), add_varint(out, value);
}

static void add_fixed(an_buffer *out, unsigned field, const void *eight_bytes) {
    add_varint(out, field << 3 | FIXED64);
    an_buffer_add(out, eight_bytes, 8); /* every processor that we run on is little-endian */
}

static void add_bytes(an_buffer *out, unsigned field, const void *bytes, size_t length) {
    add_varint(out, field << 3 | SIZED), add_varint(out, length);
    an_buffer_add(out, bytes, length);
}

/* Frees the message. */
static void add_message(an_buffer *out, unsigned field, an_buffer *message) {
    add_bytes(out, field, message->data, message->length);
    out->failed |= message->failed;
    an_buffer_free(message);
}

static void add_value(an_buffer *out, unsigned field, const json_t *value) {
    an_buffer any = {0}, items = {0};
    if (json_is_string(value)) add_bytes(&any, 1, json_string_value(value), json_string_length(value));
    if (json_is_integer(value)) add_number(&any, 3, (uint64_t)json_integer_value(value));
    if (json_is_real(value)) add_fixed(&any, 4, &(double){json_real_value(value)});
    for (size_t i = 0; i < json_array_size(value); i++) add_value(&items, 1, json_array_get(value, i));
    if (json_is_array(value)) add_message(&any, 5, &items);
    add_message(out, field, &any);
}

static void add_attributes(an_buffer *out, unsigned field, json_t *attributes) {
    for (void *at = json_object_iter(attributes); at; at = json_object_iter_next(attributes, at)) {
        an_buffer pair = {0};
        add_bytes(&pair, 1, json_object_iter_key(at), strlen(json_object_iter_key(at)));
        add_value(&pair, 2, json_object_iter_value(at));
        add_message(out, field, &pair);
    }
}

static void add_id(an_buffer *out, unsigned field, const char *hex) {
    uint8_t bytes[16];
    size_t count = 0;
    for (; *hex; hex += 2) bytes[count++] = (uint8_t)strtol((char[]){hex[0], hex[1], 0}, NULL, 16);
    if (count) add_bytes(out, field, bytes, count);
}

void an_add_otlp_span(an_buffer *spans, const an_span_record *s) {
    an_buffer span = {0}, name = {0}, status = {0};
    add_id(&span, 1, s->trace.trace), add_id(&span, 2, s->trace.span), add_id(&span, 4, s->trace.parent);
    an_buffer_printf(&name, "%s %s", s->method, s->route);
    add_message(&span, 5, &name);
    add_number(&span, 6, SPAN_KIND_SERVER);
    add_fixed(&span, 7, &s->began_ns), add_fixed(&span, 8, &s->ended_ns);
    json_t *attributes = an_span_attributes(s);
    add_attributes(&span, 9, attributes);
    json_decref(attributes);
    if (s->status >= 500) { /* a 4xx is the caller's fault, and no error of a server's span */
        add_number(&status, 3, STATUS_ERROR);
        add_message(&span, 15, &status);
    }
    add_message(spans, 2, &span);
}

void an_wrap_otlp_spans(an_buffer *out, const an_buffer *spans, json_t *attributes) {
    an_buffer scope = {0}, scope_spans = {0}, resource = {0}, resource_spans = {0};
    add_bytes(&scope, 1, "anneal", strlen("anneal"));
    add_message(&scope_spans, 1, &scope);
    an_buffer_add(&scope_spans, spans->data, spans->length);
    scope_spans.failed |= spans->failed;
    add_attributes(&resource, 1, attributes);
    add_message(&resource_spans, 1, &resource);
    add_message(&resource_spans, 2, &scope_spans);
    add_message(out, 1, &resource_spans);
}
