/* marshal.h: the service's tensors, sources and failures in packets, for the fleet and for a worker's link. */
#pragma once

#include "backend/remote/packet.h"
#include "service/programs/program_types.h"

/* Each takes over `head`, and adds its own fields to it. */
void an_marshal_items(an_buffer *out, json_t *head, const an_item *items, size_t count);
void an_marshal_source(an_buffer *out, json_t *head, const an_program_source *source);
/* These add to `out`, which must be freed either way. A source points into the packet. */
an_code an_unmarshal_items(an_call *call, an_packet *packet, an_items *out);
an_code an_unmarshal_source(an_call *call, an_packet *packet, an_program_source *out);

/* The call's failure, as a packet's head. */
json_t *an_marshal_failure(const an_call *call);
/* If the packet is a failure, it becomes the call's. */
an_code an_unmarshal_failure(an_call *call, const an_packet *packet);
