#include "telemetry/otlp_protobuf.h"

#include "base/assert.h"
#include "telemetry/records.h"

enum { VARINT = 0, FIXED64 = 1, SIZED = 2 }; /* wire types */
enum { SPAN_KIND_SERVER = 2, STATUS_ERROR = 2 };

/* Field numbers, by message. */
enum {
    REQUEST_RESOURCE_SPANS = 1,
    RESOURCE_SPANS_RESOURCE = 1,
    RESOURCE_SPANS_SCOPE_SPANS = 2,
    RESOURCE_ATTRIBUTES = 1
};
enum { SCOPE_SPANS_SCOPE = 1, SCOPE_SPANS_SPANS = 2, SCOPE_NAME = 1 };
enum { SPAN_TRACE_ID = 1, SPAN_ID = 2, SPAN_PARENT_ID = 4, SPAN_NAME = 5, SPAN_KIND = 6, SPAN_START = 7, SPAN_END = 8 };
enum { SPAN_ATTRIBUTES = 9, SPAN_STATUS = 15, STATUS_CODE = 3 };
enum {
    PAIR_KEY = 1,
    PAIR_VALUE = 2,
    VALUE_STRING = 1,
    VALUE_INT = 3,
    VALUE_DOUBLE = 4,
    VALUE_ARRAY = 5,
    ARRAY_VALUES = 1
};

static void add_varint(an_buffer *out, uint64_t value) {
    uint8_t bytes[10];
    size_t count = 0;
    for (; value > 0x7F; value >>= 7) bytes[count++] = (uint8_t)(value | 0x80);
    bytes[count++] = (uint8_t)value;
    an_buffer_add(out, bytes, count);
}

static void add_number(an_buffer *out, unsigned field, uint64_t value) {
    add_varint(out, field << 3 | VARINT);
    add_varint(out, value);
}

static void add_fixed(an_buffer *out, unsigned field, const void *eight_bytes) {
    add_varint(out, field << 3 | FIXED64);
    an_buffer_add(out, eight_bytes, 8); /* every processor that we run on is little-endian */
}

static void add_bytes(an_buffer *out, unsigned field, const void *bytes, size_t length) {
    add_varint(out, field << 3 | SIZED);
    add_varint(out, length);
    an_buffer_add(out, bytes, length);
}

/* A message's length comes before it, so one byte is kept for that, and more are made if it needs them. */
static size_t open_message(an_buffer *out, unsigned field) {
    AN_ASSERT(field < 16); /* so that its tag is one byte */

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
    switch (a->kind) {
    case AN_ATTRIBUTE_TEXT: add_bytes(out, VALUE_STRING, a->text, a->length); break;
    case AN_ATTRIBUTE_INTEGER: add_number(out, VALUE_INT, (uint64_t)a->number); break;
    case AN_ATTRIBUTE_REAL: add_fixed(out, VALUE_DOUBLE, &a->number); break;
    case AN_ATTRIBUTE_TEXT_LIST: {
        size_t list = open_message(out, VALUE_ARRAY);
        add_value(out, ARRAY_VALUES,
                  &(an_span_attribute){.kind = AN_ATTRIBUTE_TEXT, .text = a->text, .length = a->length});
        close_message(out, list);
        break;
    }
    }
    close_message(out, value);
}

static void add_attribute(an_buffer *out, unsigned field, const an_span_attribute *a) {
    size_t pair = open_message(out, field);
    add_bytes(out, PAIR_KEY, a->name, strlen(a->name));
    add_value(out, PAIR_VALUE, a);
    close_message(out, pair);
}

static int digit(char hex) { return hex <= '9' ? hex - '0' : hex - 'a' + 10; }

static void add_id(an_buffer *out, unsigned field, const char *hex) {
    uint8_t bytes[16];
    size_t count = 0;
    for (; *hex; hex += 2) bytes[count++] = (uint8_t)(digit(hex[0]) << 4 | digit(hex[1]));
    if (count) add_bytes(out, field, bytes, count);
}

void an_otlp_encode_span(an_buffer *out, const an_span_record *s) {
    size_t span = open_message(out, SCOPE_SPANS_SPANS);
    add_id(out, SPAN_TRACE_ID, s->trace.trace);
    add_id(out, SPAN_ID, s->trace.span);
    add_id(out, SPAN_PARENT_ID, s->trace.parent);
    size_t name = open_message(out, SPAN_NAME);
    an_buffer_add_text(out, s->method);
    an_buffer_add(out, " ", 1);
    an_buffer_add_text(out, s->route);
    close_message(out, name);
    add_number(out, SPAN_KIND, SPAN_KIND_SERVER);
    add_fixed(out, SPAN_START, &s->began_ns);
    add_fixed(out, SPAN_END, &s->ended_ns);
    an_span_attribute attributes[AN_MOST_ATTRIBUTES];
    size_t count = an_span_attributes(s, attributes);
    for (size_t i = 0; i < count; i++) add_attribute(out, SPAN_ATTRIBUTES, &attributes[i]);
    /* A 4xx is the caller's fault, and no error of a server's span. */
    if (s->failure && s->status / 100 != 4) {
        size_t status = open_message(out, SPAN_STATUS);
        add_number(out, STATUS_CODE, STATUS_ERROR);
        close_message(out, status);
    }
    close_message(out, span);
}

void an_otlp_encode_request(an_buffer *out, const an_buffer *spans, json_t *attributes) {
    size_t resource_spans = open_message(out, REQUEST_RESOURCE_SPANS);
    size_t resource = open_message(out, RESOURCE_SPANS_RESOURCE);
    for (void *at = json_object_iter(attributes); at; at = json_object_iter_next(attributes, at)) {
        const json_t *value = json_object_iter_value(at);
        add_attribute(out, RESOURCE_ATTRIBUTES,
                      &(an_span_attribute){json_object_iter_key(at), .text = json_string_value(value),
                                           .length = json_string_length(value)});
    }
    close_message(out, resource);
    size_t scope_spans = open_message(out, RESOURCE_SPANS_SCOPE_SPANS);
    size_t scope = open_message(out, SCOPE_SPANS_SCOPE);
    add_bytes(out, SCOPE_NAME, "anneal", strlen("anneal"));
    close_message(out, scope);
    an_buffer_add(out, spans->data, spans->length);
    out->failed |= spans->failed;
    close_message(out, scope_spans);
    close_message(out, resource_spans);
}

/* ---- Reading ---- */

/* Gives 0 past the end. */
static uint64_t take_varint(const char *bytes, size_t length, size_t *at) {
    uint64_t number = 0;
    for (int shift = 0; *at < length && shift < 64; shift += 7) {
        uint8_t byte = (uint8_t)bytes[*at];
        *at += 1;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80)) break;
    }
    return number;
}

/* It is {1: partial_success {1: rejected_spans, 2: error_message}}, and fields are written in order. */
uint64_t an_otlp_rejected_spans(const char *bytes, size_t length) {
    enum { PARTIAL_SUCCESS = 1 << 3 | 2, REJECTED_SPANS = 1 << 3 };
    size_t at = 0;
    if (take_varint(bytes, length, &at) != PARTIAL_SUCCESS || !take_varint(bytes, length, &at)) return 0;
    return take_varint(bytes, length, &at) == REJECTED_SPANS ? take_varint(bytes, length, &at) : 0;
}
