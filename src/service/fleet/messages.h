/* messages.h: chat's structs as they travel between a front and a worker. */
#pragma once

#include "backend/remote/packet.h"
#include "service/fleet/struct_json.h"
#include "service/models/model_types.h"

extern const an_struct_field an_generation_view_fields[];

/* Takes over `head`, and adds its own fields to it. A large field goes once, for all the choices that share it. */
void an_message_write_order(an_buffer *out, json_t *head, const an_generation_order *order);
/* The order points into the arena and into the packet's bytes, which must begin at an address that is aligned for
 * tokens. Choices that shared a field have one pointer for it. False if it is malformed, or memory ran out. */
bool an_message_read_order(an_packet *packet, an_arena *arena, an_generation_order *out);

json_t *an_message_write_model(const an_model_view *view);
/* An an_model_visit_fn that adds each view to an array. `list` points to the json_t pointer. */
void an_message_append_model(const an_model_view *view, void *list);
bool an_message_read_model(const json_t *from, an_model_view *out);

void an_message_write_event(an_buffer *out, const an_generation_event *event);
/* A piece goes in the first arena, and a result in the second. False as above. */
bool an_message_read_event(an_packet *packet, an_arena *brief, an_arena *lasting, an_generation_event *out);
