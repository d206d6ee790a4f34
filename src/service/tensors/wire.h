/* wire.h: the service's tensors, sources and failures in packets, for the fleet and for a worker's link. */
#pragma once

#include "backend/remote/packet.h"
#include "service/programs/kernels.h"

/* Each takes over `head`, and adds its own fields to it. */
void an_pack_items(an_buffer *out, json_t *head, const an_item *items, size_t count);
void an_pack_source(an_buffer *out, json_t *head, const an_source *source);
/* These add to `out`, which must be freed either way. A source points into the packet. */
an_code an_unpack_items(an_call *call, an_packet *packet, an_items *out);
an_code an_unpack_source(an_call *call, an_packet *packet, an_source *out);

/* A packet's head. */
json_t *an_pack_failure(const an_call *call);
/* If the packet is a failure, it becomes the call's. */
an_code an_unpack_failure(an_call *call, const an_packet *packet);
