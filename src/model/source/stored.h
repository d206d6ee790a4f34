/* stored.h: a tensor of a safetensors file as a constant of a function. */
#pragma once

#include "model/source/shards.h"
#include "model/source/source.h"

/* `tensor` may be NULL. */
void an_stored_mark_used(const an_shards *shards, an_source_reader *reader, const an_safetensor *tensor);

/* Marks the tensor as used, and gives it if it has this shape. Otherwise it adds a problem and gives NULL. */
const an_safetensor *an_stored_take(const an_shards *shards, an_source_reader *reader, const char *name,
                                    const an_type *shape);
/* The same, for a tensor that must hold floats. It sets the element type of `type` to the stored one. */
const an_safetensor *an_stored_take_floats(const an_shards *shards, an_source_reader *reader, const char *name,
                                           an_type *type);

/* One of the request's parts of the tensor, whose bytes as a whole are read as `type`. */
an_value *an_stored_constant(an_builder *builder, const an_safetensor *tensor, an_type type,
                             const an_tensor_request *request, size_t part);
