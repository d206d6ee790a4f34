/* protobuf.h: reads Protocol Buffers' wire format in place, without a schema and without allocating.
 *
 * The first bad byte is noted in `*fault`, and from then on every message that shares it reads as empty. So a caller
 * checks for damage once, at the end. Each look-up scans one message, stepping over what is nested in it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A message, a string or bytes. */
typedef struct {
    const uint8_t *at, *end; /* both NULL if the field is absent */
    const uint8_t **fault;
} an_proto;

typedef enum { AN_PROTO_VARINT = 0, AN_PROTO_64 = 1, AN_PROTO_BYTES = 2, AN_PROTO_32 = 5 } an_proto_wire;

typedef struct {
    uint32_t number;
    an_proto_wire wire;
    uint64_t bits; /* of a number */
    an_proto body; /* of AN_PROTO_BYTES */
} an_proto_field;

an_proto an_proto_open(const void *bytes, size_t length, const uint8_t **fault);
static inline size_t an_proto_length(an_proto bytes) { return bytes.at ? (size_t)(bytes.end - bytes.at) : 0; }
bool an_proto_is(an_proto text, const char *expected);

/* Takes the next field off the front; false at the end. */
bool an_proto_next(an_proto *message, an_proto_field *field);
/* Takes fields off the front, up to the next message, string or bytes with this number. */
bool an_proto_each(an_proto *message, uint32_t number, an_proto *body);
size_t an_proto_count(an_proto message, uint32_t number);
/* A message, string or bytes that is not repeated. No encoder splits one in two, so that counts as damage. */
an_proto an_proto_get(an_proto message, uint32_t number);
/* An integer, bool or enum; 0 if it is absent. */
uint64_t an_proto_integer(an_proto message, uint32_t number);

/* A repeated number field, packed or not. Start from {.message, .number, .wire}, with one element's wire type. */
typedef struct {
    an_proto message;
    uint32_t number;
    an_proto_wire wire;
    an_proto packed;
} an_proto_numbers;

bool an_proto_next_number(an_proto_numbers *numbers, uint64_t *bits);
