/* protobuf.c: spans in OTLP's binary form. The numbers are those of opentelemetry-proto's trace.proto. */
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

/* A message's length comes before it, so one byte is kept for that, and more are made if it needs them. */
static size_t open_message(an_buffer *out, unsigned field) {
    an_buffer_add(out, (uint8_t[]){(uint8_t)(field << 3 | SIZED), 0}, 2);
    return out->length;
}

static void close_message(an_buffer *out, size_t start) {
    size_t length = out->length - start, more = 0;
    while (length >> 7 * (more + 1)) more++;
    if (more) an_buffer_add(out, (char[8]){0}, more);
    if (out->failed) return;
    if (more) memmove(out->data + start + more, out->data + start, length);
    for (size_t i = 0; i <= more; i++)
        out->data[start - 1 + i] = (char)((length >> 7 * i & 0x7F) | (i < more ? 0x80 : 0));
}

static void add_value(an_buffer *out, unsigned field, const an_span_attribute *a) {
    size_t value = open_message(out, field);
    if (a->kind == AN_TEXT_VALUE) add_bytes(out, 1, a->text, a->length);
    if (a->kind == AN_WHOLE_VALUE) add_number(out, 3, (uint64_t)a->number);
    if (a->kind == AN_REAL_VALUE) add_fixed(out, 4, &a->number);
    if (a->kind == AN_TEXT_LIST_VALUE) {
        size_t list = open_message(out, 5);
        add_value(out, 1, &(an_span_attribute){.text = a->text, .length = a->length});
        close_message(out, list);
    }
    close_message(out, value);
}

static void add_attribute(an_buffer *out, unsigned field, const an_span_attribute *a) {
    size_t pair = open_message(out, field);
    add_bytes(out, 1, a->name, strlen(a->name));
    add_value(out, 2, a);
    close_message(out, pair);
}

static int digit(char hex) { return hex <= '9' ? hex - '0' : hex - 'a' + 10; }

static void add_id(an_buffer *out, unsigned field, const char *hex) {
    uint8_t bytes[16];
    size_t count = 0;
    for (; *hex; hex += 2) bytes[count++] = (uint8_t)(digit(hex[0]) << 4 | digit(hex[1]));
    if (count) add_bytes(out, field, bytes, count);
}

void an_add_otlp_span(an_buffer *out, const an_span_record *s) {
    size_t span = open_message(out, 2);
    add_id(out, 1, s->trace.trace), add_id(out, 2, s->trace.span), add_id(out, 4, s->trace.parent);
    size_t name = open_message(out, 5);
    an_buffer_add_text(out, s->method), an_buffer_add(out, " ", 1), an_buffer_add_text(out, s->route);
    close_message(out, name);
    add_number(out, 6, SPAN_KIND_SERVER);
    add_fixed(out, 7, &s->began_ns), add_fixed(out, 8, &s->ended_ns);
    an_span_attribute attributes[AN_MOST_ATTRIBUTES];
    for (size_t i = 0, count = an_span_attributes(s, attributes); i < count; i++) add_attribute(out, 9, &attributes[i]);
    /* A 4xx is the caller's fault, and no error of a server's span. */
    if (s->failure && s->status / 100 != 4) add_bytes(out, 15, (uint8_t[]){3 << 3 | VARINT, STATUS_ERROR}, 2);
    close_message(out, span);
}

void an_wrap_otlp_spans(an_buffer *out, const an_buffer *spans, json_t *attributes) {
    size_t resource_spans = open_message(out, 1), resource = open_message(out, 1);
    for (void *at = json_object_iter(attributes); at; at = json_object_iter_next(attributes, at)) {
        const json_t *value = json_object_iter_value(at);
        add_attribute(out, 1,
                      &(an_span_attribute){json_object_iter_key(at), .text = json_string_value(value),
                                           .length = json_string_length(value)});
    }
    close_message(out, resource);
    size_t scope_spans = open_message(out, 2), scope = open_message(out, 1);
    add_bytes(out, 1, "anneal", strlen("anneal"));
    close_message(out, scope);
    an_buffer_add(out, spans->data, spans->length);
    out->failed |= spans->failed;
    close_message(out, scope_spans), close_message(out, resource_spans);
}

/* ---- Reading ---- */

/* Gives 0 past the end. */
static uint64_t take_varint(const char *bytes, size_t length, size_t *at) {
    uint64_t number = 0;
    for (int shift = 0; *at < length && shift < 64; shift += 7) {
        uint8_t byte = (uint8_t)bytes[(*at)++];
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80)) break;
    }
    return number;
}

/* It is {1: partial_success {1: rejected_spans, 2: error_message}}, and fields are written in order. */
uint64_t an_rejected_spans(const char *bytes, size_t length) {
    enum { PARTIAL_SUCCESS = 1 << 3 | 2, REJECTED_SPANS = 1 << 3 };
    size_t at = 0;
    if (take_varint(bytes, length, &at) != PARTIAL_SUCCESS || !take_varint(bytes, length, &at)) return 0;
    return take_varint(bytes, length, &at) == REJECTED_SPANS ? take_varint(bytes, length, &at) : 0;
}
