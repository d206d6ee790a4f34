/* config.h: what config.json says of the network. A setting that would be computed wrongly is refused by name. */
#pragma once

#include "model/rope.h"

/* How one architecture departs from Llama. */
typedef struct {
    const char *model_type, *class_name;
    bool head_norms; /* queries and keys are normalised per head */
    bool fixed_bias; /* query, key and value have a bias and the output has none, whatever attention_bias says */
    bool chatml;     /* the vocabulary is Qwen's, with its markers */
} an_family;

/* MLX's affine quantisation: each group of a row shares a scale and a bias. */
typedef struct {
    int32_t bits, group;
} an_packing;

typedef struct {
    const an_family *family; /* NULL if it is not supported */
    bool usable;             /* all that decides shapes was read, so tensors can be checked against it */
    int32_t vocabulary, hidden, intermediate, layers, heads, kv_heads, head_size;
    float epsilon;
    bool tied, qkv_bias, output_bias, mlp_bias;
    an_rope rope;
    json_t *quantization; /* borrowed; NULL if there is none */
} an_config;

void an_config_read(const an_fields *fields, an_config *out);
/* How a quantised module is packed. Gives false exactly when it added an error. */
bool an_config_packing(const an_config *config, const char *module, an_problems *problems, an_packing *out);
