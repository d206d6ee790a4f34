/* blocks.h: the parts from which architectures are built.
 *
 * Activations are fp32, with a row for each token. A block asks for its weights by a name within the current scope,
 * which is "model.layers.N." inside a layer and "model." outside. After a problem, blocks take and give NULL but still
 * ask for their weights, so that one pass reports them all. That is why sizes are passed, and not taken from types. */
#pragma once

#include "ir/language.h"
#include "model/config.h"
#include "model/weights.h"

enum { AN_NO_LAYER = -1 };

/* A network that is being built. */
struct an_network {
    const an_config *config;
    an_builder *builder;
    an_weights *weights;
    an_language_inputs inputs;
    int32_t layer; /* the current scope: an index, or AN_NO_LAYER */
    /* Constants that several blocks use. Start from NULL. */
    an_value *head, *epsilon;
    struct an_rope_constants *ropes;
};

/* ---- Scopes and weights ---- */

const an_layer_config *an_block_enter_layer(an_network *net, int32_t index);
void an_block_leave_layers(an_network *net);

typedef struct {
    char text[AN_TENSOR_NAME_SIZE];
} an_tensor_name;
/* The full name of MODULE.PART in the current scope, for the functions of weights.h. */
an_tensor_name an_block_name(const an_network *net, const char *module, const char *part);
/* MODULE.weight */
an_value *an_block_weight(an_network *net, const char *module, an_type shape);

/* ---- Operations on weights that the caller has ---- */

an_value *an_block_add(an_network *net, an_value *x, an_value *y);
/* `x` itself if the factor is 1. */
an_value *an_block_scale(an_network *net, an_value *x, float factor);
/* Over the last axis, with the config's epsilon. */
an_value *an_block_rms_norm(an_network *net, an_value *x, an_value *gain);
an_value *an_block_project(an_network *net, an_value *x, an_value *weight);
/* silu(gate) * up */
an_value *an_block_swiglu(an_network *net, an_value *gate, an_value *up);
/* [T, heads * size] as [T, heads, size] */
an_value *an_block_split_heads(an_network *net, an_value *x, int32_t heads, int32_t size);
/* `x` is [T, heads, size]. It is given back as it is if the layer has no RoPE. */
an_value *an_block_rope(an_network *net, const an_attention_config *attention, an_value *x);
/* Attention over a cache of the current layer's own, with the heads joined again: [T, heads * size]. */
an_value *an_block_attend(an_network *net, const an_attention_config *attention, an_value *query, an_value *key,
                          an_value *value);
/* In the last layer, keeps only the rows that need logits; elsewhere gives `x`. No token sees another after that
 * layer's attention, so its result and the residual stream both pass through here. */
an_value *an_block_output_rows(an_network *net, an_value *x);

/* ---- Modules, which ask for their own weights ---- */

/* The tokens' rows of the embedding table. */
an_value *an_block_embed(an_network *net);
an_value *an_block_norm(an_network *net, const char *module, an_value *x, int32_t size);
an_value *an_block_linear(an_network *net, const char *module, an_value *x, int32_t inputs, int32_t outputs, bool bias);
/* The head, as the output named "logits". an_block_embed must have run, since the two may share a table. */
an_value *an_block_logits(an_network *net, an_value *x);

/* ---- Llama's branches and decoder, under its names ---- */

/* o_proj(attend(rope(q_proj(n)), rope(k_proj(n)), v_proj(n))), with n = input_layernorm(stream). In the last layer it
 * replaces `stream` by its output rows. */
an_value *an_block_attention_branch(an_network *net, const an_attention_config *attention, an_value **stream);
/* down_proj(silu(gate_proj(x)) * up_proj(x)) */
an_value *an_block_mlp(an_network *net, const an_mlp_config *mlp, an_value *x);
/* The whole network: the embedding; for each layer
 *
 *     x += attention_branch(x)
 *     x += mlp(post_attention_layernorm(x))
 *
 * and then the last norm and the head. It is the `build` of a family that differs from Llama only in its config. */
an_value *an_block_decoder(an_network *net);
