/* messages.h: chat's structs as they travel between a front and a worker. */
#pragma once

#include "service/chat/generation.h"
#include "service/codec.h"

extern const an_field an_order_fields[], an_generation_view_fields[];

json_t *an_model_view_json(const an_model_view *view);
bool an_read_model_view(const json_t *from, an_model_view *out);

json_t *an_event_json(const an_event *event);
/* A piece goes in the first arena, and a result in the second. */
bool an_read_event(const json_t *from, an_arena *brief, an_arena *lasting, an_event *out);

/* Names for the beginnings of the order's prompt, longest first. An order that goes on from another shares one. */
json_t *an_prefixes_of(const an_order *order);
