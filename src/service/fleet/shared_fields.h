/* shared_fields.h: the fields of a request that can be large, which the choices of an order mostly share. Each value
 * travels once, as bytes after a packet's head, and a worker uses it where it lies. */
#pragma once

#include "backend/remote/packet.h"

/* An object for each choice. It gives a field as the number of its bytes, or as {"as": an earlier choice}. */
json_t *an_describe_shared_fields(const anneal_request *choices, size_t count);
/* Adds those bytes to a packet that began at `start`. */
void an_add_shared_fields(an_buffer *out, size_t start, const anneal_request *choices, size_t count);
/* False if the packet is malformed, or memory ran out. */
bool an_take_shared_fields(an_packet *packet, const json_t *description, an_arena *arena, anneal_request *choices,
                           size_t count);
