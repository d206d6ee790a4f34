/* shared_fields.h: the fields of a request that can be large, which the choices of an order mostly share. Each value
 * travels once, as bytes after a packet's head, and a worker uses it where it lies. */
#pragma once

#include "backend/remote/packet.h"

/* An object for each choice. It gives a field as the number of its bytes, or as {"as": an earlier choice}. */
json_t *an_shared_fields_describe(const anneal_request *choices, size_t count);
/* Adds those bytes to a packet that began at `start`. */
void an_shared_fields_add(an_buffer *out, size_t start, const anneal_request *choices, size_t count);
/* False if the packet is malformed, or memory ran out. */
bool an_shared_fields_take(an_packet *packet, const json_t *description, an_arena *arena, anneal_request *choices,
                           size_t count);
