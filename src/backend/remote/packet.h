/* packet.h: what machines send each other, over TCP or through Redis: a JSON head, a zero, and then raw bytes, which
 * the head describes in the order that they come. */
#pragma once

#include "backend/evaluation.h"
#include "base/json.h"

/* Release `head`. The rest points into the bytes that were read. */
typedef struct {
    json_t *head;
    const char *rest;
    size_t left;
} an_packet;

/* Writes the head of a packet, and releases it. The caller then adds the bytes. */
void an_packet_begin(an_buffer *out, json_t *head);
an_code an_packet_read(const char *bytes, size_t length, an_packet *out, an_error *error);
/* A field of the head; NULL unless it is a string. */
static inline const char *an_packet_text(const an_packet *p, const char *name) {
    return json_string_value(json_object_get(p->head, name));
}
static inline json_int_t an_packet_number(const an_packet *p, const char *name) {
    return json_integer_value(json_object_get(p->head, name));
}

/* A tensor's description: {"name", "dtype", "shape"}. `name` may be NULL. */
json_t *an_packet_tensor(const char *name, const an_type *type);
/* Whether it is such a description, with sizes that are fixed. */
bool an_packet_type(const json_t *description, an_type *out);
/* Checks a description, and takes the tensor's bytes off the front of the packet. */
an_code an_packet_take(an_packet *packet, const json_t *description, an_tensor *out, an_error *error);

/* A program: {"mil": its length, "weights": tensors named as files}, and the fields of `more`, which it releases. The
 * function is written as MIL text, as "main". */
an_code an_packet_of_function(const an_func *func, json_t *more, an_buffer *out, an_error *error);
