#include "mil/protobuf.h"

#include <string.h>

enum { LARGEST_FIELD_NUMBER = (1 << 29) - 1 };

an_proto an_proto_open(const void *bytes, size_t length, const uint8_t **fault) {
    *fault = NULL;
    if (length == 0) return (an_proto){.fault = fault};
    return (an_proto){bytes, (const uint8_t *)bytes + length, fault};
}

bool an_proto_is(an_proto text, const char *expected) {
    size_t length = an_proto_length(text);
    return length == strlen(expected) && (length == 0 || memcmp(text.at, expected, length) == 0);
}

static bool has_more(const an_proto *message) { return message->at != message->end && !*message->fault; }

/* Notes the first damage, and gives false. */
static bool damaged(const an_proto *message, const uint8_t *at) {
    if (!*message->fault) *message->fault = at;
    return false;
}

static bool take_varint(an_proto *from, uint64_t *bits) {
    *bits = 0;
    for (int shift = 0; shift < 64 && from->at != from->end; shift += 7) {
        uint8_t byte = *from->at++;
        *bits |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) return shift < 63 || byte <= 1;
    }
    return false;
}

static bool take_number(an_proto *from, an_proto_wire wire, uint64_t *bits) {
    if (wire == AN_PROTO_VARINT) return take_varint(from, bits);
    size_t size = wire == AN_PROTO_32 ? 4 : 8;
    if ((wire != AN_PROTO_32 && wire != AN_PROTO_64) || an_proto_length(*from) < size) return false;
    *bits = 0;
    for (size_t i = 0; i < size; i++) *bits |= (uint64_t)from->at[i] << (8 * i);
    from->at += size;
    return true;
}

static bool take_body(an_proto *from, an_proto *body) {
    uint64_t length;
    if (!take_varint(from, &length) || length > an_proto_length(*from)) return false;
    *body = (an_proto){from->at, from->at + length, from->fault};
    from->at = body->end;
    return true;
}

bool an_proto_next(an_proto *message, an_proto_field *field) {
    if (!has_more(message)) return false;
    const uint8_t *start = message->at;
    uint64_t tag;
    if (!take_varint(message, &tag) || tag >> 3 == 0 || tag >> 3 > LARGEST_FIELD_NUMBER) return damaged(message, start);
    *field = (an_proto_field){
        .number = (uint32_t)(tag >> 3), .wire = (an_proto_wire)(tag & 7), .body.fault = message->fault};
    bool whole = field->wire == AN_PROTO_BYTES ? take_body(message, &field->body)
                                               : take_number(message, field->wire, &field->bits);
    if (!whole) return damaged(message, start);
    return true;
}

static bool find(an_proto *message, uint32_t number, an_proto_wire wire, an_proto_field *field) {
    for (const uint8_t *start = message->at; an_proto_next(message, field); start = message->at) {
        if (field->number != number) continue;
        if (field->wire != wire) return damaged(message, start);
        return true;
    }
    return false;
}

bool an_proto_each(an_proto *message, uint32_t number, an_proto *body) {
    an_proto_field field;
    if (!find(message, number, AN_PROTO_BYTES, &field)) return false;
    *body = field.body;
    return true;
}

size_t an_proto_count(an_proto message, uint32_t number) {
    size_t count = 0;
    for (an_proto body; an_proto_each(&message, number, &body);) count++;
    return count;
}

an_proto an_proto_get(an_proto message, uint32_t number) {
    an_proto body = {.fault = message.fault}, second;
    if (!an_proto_each(&message, number, &body)) return body;
    if (an_proto_each(&message, number, &second)) (void)damaged(&message, second.at);
    return body;
}

uint64_t an_proto_integer(an_proto message, uint32_t number) {
    uint64_t last = 0;
    for (an_proto_field field; find(&message, number, AN_PROTO_VARINT, &field);) last = field.bits;
    return last;
}

bool an_proto_next_number(an_proto_numbers *numbers, uint64_t *bits) {
    while (!has_more(&numbers->packed)) {
        const uint8_t *start = numbers->message.at;
        an_proto_field field;
        if (!an_proto_next(&numbers->message, &field)) return false;
        if (field.number != numbers->number) continue;
        if (field.wire != AN_PROTO_BYTES) {
            *bits = field.bits;
            if (field.wire != numbers->wire) return damaged(&numbers->message, start);
            return true;
        }
        numbers->packed = field.body;
    }
    const uint8_t *start = numbers->packed.at;
    if (!take_number(&numbers->packed, numbers->wire, bits)) return damaged(&numbers->packed, start);
    return true;
}
