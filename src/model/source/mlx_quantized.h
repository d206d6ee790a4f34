/* mlx_quantized.h: weights in MLX's affine format.
 *
 * MODULE.weight holds each row's codes as a stream of bits in 32-bit words. Each group of a row has a float in
 * MODULE.scales and one in MODULE.biases, and a weight is scale * code + bias. config.json gives the bits and the size
 * of a group, for all modules or for each. */
#pragma once

#include "model/source/shards.h"
#include "model/source/source.h"

/* Any of them may be NULL. A weight that is not quantised has only the first. */
typedef struct {
    const an_safetensor *weight, *scales, *biases;
} an_mlx_tensors;

/* Refuses any other quantisation that config.json names. Gives false exactly when it added an error. */
bool an_mlx_quantized_check(const an_fields *config);
/* The tensor of this name, with the scales and biases that go with it. */
an_mlx_tensors an_mlx_quantized_find(const an_shards *shards, const char *name);
/* As a format's `read`, for a weight that has scales or biases. */
void an_mlx_quantized_read(const an_shards *shards, const an_fields *config, an_source_reader *reader,
                           const an_tensor_request *request, an_value **parts);
