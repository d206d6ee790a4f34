#include "model/blocks.h"

#include <stdio.h>

#include "base/assert.h"
#include "model/embedding.h"

/* Layers that rotate alike share these, so that a backend computes their angles once. */
struct an_rope_constants {
    const an_rope *rope;
    an_value *frequencies, *scale;
    struct an_rope_constants *next;
};

/* ---- Scopes and weights ---- */

const an_layer_config *an_block_enter_layer(an_network *net, int32_t index) {
    AN_ASSERT(index >= 0 && index < net->config->layer_count);
    net->layer = index;
    return &net->config->layers[index];
}

void an_block_leave_layers(an_network *net) { net->layer = AN_NO_LAYER; }

an_tensor_name an_block_name(const an_network *net, const char *module, const char *part) {
    an_tensor_name out;
    int length = net->layer == AN_NO_LAYER
                     ? snprintf(out.text, sizeof out.text, "model.%s.%s", module, part)
                     : snprintf(out.text, sizeof out.text, "model.layers.%d.%s.%s", net->layer, module, part);
    AN_ASSERT(length < (int)sizeof out.text);
    return out;
}

an_value *an_block_weight(an_network *net, const char *module, an_type shape) {
    return an_weights_get(net->weights, an_block_name(net, module, "weight").text, shape);
}

/* ---- Operations ---- */

an_value *an_block_add(an_network *net, an_value *x, an_value *y) { return AN_BINARY(net->builder, ADD, x, y); }

an_value *an_block_scale(an_network *net, an_value *x, float factor) {
    if (factor == 1) return x;
    an_value *constant = an_float(net->builder, factor);
    return AN_BINARY(net->builder, MUL, x, constant);
}

an_value *an_block_rms_norm(an_network *net, an_value *x, an_value *gain) {
    if (!net->epsilon) net->epsilon = an_float(net->builder, net->config->epsilon);
    return AN_EMIT(net->builder, AN_OP_RMS_NORM, {"x", x}, {"gamma", gain}, {"epsilon", net->epsilon});
}

an_value *an_block_project(an_network *net, an_value *x, an_value *weight) {
    return AN_EMIT(net->builder, AN_OP_LINEAR, {"x", x}, {"weight", weight});
}

an_value *an_block_swiglu(an_network *net, an_value *gate, an_value *up) {
    an_value *activated = AN_EMIT(net->builder, AN_OP_SILU, {"x", gate});
    return AN_BINARY(net->builder, MUL, activated, up);
}

static an_value *reshape(an_network *net, an_value *x, an_value *shape) {
    return AN_EMIT(net->builder, AN_OP_RESHAPE, {"x", x}, {"shape", shape});
}

an_value *an_block_split_heads(an_network *net, an_value *x, int32_t heads, int32_t size) {
    return reshape(net, x, AN_INTS(net->builder, -1, heads, size));
}

/* NULL once the builder has failed. */
static const struct an_rope_constants *rope_constants(an_network *net, const an_rope *rope) {
    for (const struct an_rope_constants *known = net->ropes; known; known = known->next)
        if (known->rope == rope) return known;
    struct an_rope_constants *made = an_builder_alloc(net->builder, sizeof *made);
    if (!made) return NULL;
    made->rope = rope;
    made->frequencies = an_literal(net->builder, AN_TENSOR(AN_FP32, rope->pairs), rope->frequencies);
    made->scale = an_float(net->builder, rope->scale);
    made->next = net->ropes;
    net->ropes = made;
    return made;
}

an_value *an_block_rope(an_network *net, const an_attention_config *attention, an_value *x) {
    if (!attention->rope) return x;
    const struct an_rope_constants *constants = rope_constants(net, attention->rope);
    if (!constants) return NULL;
    return AN_EMIT(net->builder, AN_OP_ROPE, {"x", x}, {"positions", net->inputs.positions},
                   {"frequencies", constants->frequencies}, {"scale", constants->scale});
}

an_value *an_block_attend(an_network *net, const an_attention_config *attention, an_value *query, an_value *key,
                          an_value *value) {
    AN_ASSERT(net->layer != AN_NO_LAYER);
    char name[32];
    (void)snprintf(name, sizeof name, "cache_%d", net->layer);
    an_value *cache =
        an_language_kv_cache(net->builder, name, attention->kv_heads, attention->head_size, attention->window);
    an_attention_args args = {.query = query, .key = key, .value = value, .cache = cache, .scale = attention->scale};
    an_value *heads = an_language_attention(net->builder, &net->inputs, args);
    return reshape(net, heads, AN_INTS(net->builder, -1, (int64_t)attention->heads * attention->head_size));
}

an_value *an_block_output_rows(an_network *net, an_value *x) {
    if (net->layer != net->config->layer_count - 1) return x;
    return AN_EMIT(net->builder, AN_OP_GATHER, {"x", x}, {"indices", net->inputs.rows});
}

/* ---- Modules ---- */

an_value *an_block_embed(an_network *net) {
    const an_config *config = net->config;
    an_embedding_tables tables =
        an_embedding_read(net->weights, AN_SHAPE(config->vocabulary, config->hidden), config->tied);
    net->head = tables.head;
    an_value *rows = AN_EMIT(net->builder, AN_OP_GATHER, {"x", tables.input}, {"indices", net->inputs.tokens});
    return an_cast(net->builder, rows, AN_FP32);
}

an_value *an_block_norm(an_network *net, const char *module, an_value *x, int32_t size) {
    return an_block_rms_norm(net, x, an_block_weight(net, module, AN_SHAPE(size)));
}

an_value *an_block_linear(an_network *net, const char *module, an_value *x, int32_t inputs, int32_t outputs,
                          bool bias) {
    an_value *weight = an_block_weight(net, module, AN_SHAPE(outputs, inputs));
    if (!bias) return an_block_project(net, x, weight);
    an_value *added = an_weights_get(net->weights, an_block_name(net, module, "bias").text, AN_SHAPE(outputs));
    return AN_EMIT(net->builder, AN_OP_LINEAR, {"x", x}, {"weight", weight}, {"bias", added});
}

an_value *an_block_logits(an_network *net, an_value *x) {
    return an_language_output(net->builder, AN_LOGITS, an_block_project(net, x, net->head));
}

/* ---- Llama's branches and decoder ---- */

static an_value *project_heads(an_network *net, const an_attention_config *attention, const char *module, an_value *x,
                               int32_t heads) {
    int32_t size = attention->head_size;
    an_value *flat = an_block_linear(net, module, x, net->config->hidden, heads * size, attention->qkv_bias);
    return an_block_split_heads(net, flat, heads, size);
}

static an_value *norm_and_rotate(an_network *net, const an_attention_config *attention, const char *norm, an_value *x) {
    if (attention->head_norms) x = an_block_norm(net, norm, x, attention->head_size);
    return an_block_rope(net, attention, x);
}

an_value *an_block_attention_branch(an_network *net, const an_attention_config *attention, an_value **stream) {
    int32_t hidden = net->config->hidden;
    an_value *normed = an_block_norm(net, "input_layernorm", *stream, hidden);
    an_value *query = project_heads(net, attention, "self_attn.q_proj", normed, attention->heads);
    an_value *key = project_heads(net, attention, "self_attn.k_proj", normed, attention->kv_heads);
    an_value *value = project_heads(net, attention, "self_attn.v_proj", normed, attention->kv_heads);
    query = norm_and_rotate(net, attention, "self_attn.q_norm", query);
    key = norm_and_rotate(net, attention, "self_attn.k_norm", key);
    an_value *mixed = an_block_attend(net, attention, query, key, value);
    mixed = an_block_output_rows(net, mixed);
    *stream = an_block_output_rows(net, *stream);
    int32_t width = attention->heads * attention->head_size;
    return an_block_linear(net, "self_attn.o_proj", mixed, width, hidden, attention->output_bias);
}

an_value *an_block_mlp(an_network *net, const an_mlp_config *mlp, an_value *x) {
    int32_t hidden = net->config->hidden;
    an_value *gate = an_block_linear(net, "mlp.gate_proj", x, hidden, mlp->width, mlp->bias);
    an_value *up = an_block_linear(net, "mlp.up_proj", x, hidden, mlp->width, mlp->bias);
    an_value *inner = an_block_swiglu(net, gate, up);
    return an_block_linear(net, "mlp.down_proj", inner, mlp->width, hidden, mlp->bias);
}

an_value *an_block_decoder(an_network *net) {
    const an_config *config = net->config;
    an_value *x = an_block_embed(net);
    for (int32_t i = 0; i < config->layer_count; i++) {
        const an_layer_config *layer = an_block_enter_layer(net, i);
        an_value *attended = an_block_attention_branch(net, &layer->attention, &x);
        x = an_block_add(net, x, attended);
        an_value *normed = an_block_norm(net, "post_attention_layernorm", x, config->hidden);
        x = an_block_add(net, x, an_block_mlp(net, &layer->mlp, normed));
    }
    an_block_leave_layers(net);
    return an_block_logits(net, an_block_norm(net, "norm", x, config->hidden));
}
