/* decoder.c: each layer is
 *
 *     x += output(attend(rope(query(n)), rope(key(n)), value(n)))    with n = norm(x)
 *     x += down(silu(gate(n)) * up(n))                               with n = norm(x)
 *
 * Qwen2 gives query, key and value a bias. Qwen3 normalises each head of query and key before the rotation. */
#include "model/decoder.h"

#include <stdio.h>

#include "ir/language.h"

typedef struct {
    an_weights *weights;
    an_builder *b;
    const an_config *config;
    an_language_inputs inputs;
    an_value *frequencies, *rope_scale, *epsilon;
    char prefix[32]; /* of the modules being built */
} decoder;

typedef struct {
    char text[80];
} module_name;

static module_name module(const decoder *d, const char *name) {
    module_name out;
    (void)snprintf(out.text, sizeof out.text, "%s%s", d->prefix, name);
    return out;
}

static an_value *add(const decoder *d, an_value *x, an_value *y) {
    return AN_EMIT(d->b, AN_OP_ADD, {"x", x}, {"y", y});
}

static an_value *gather(const decoder *d, an_value *x, an_value *indices) {
    return AN_EMIT(d->b, AN_OP_GATHER, {"x", x}, {"indices", indices});
}

static an_value *reshape(const decoder *d, an_value *x, const int32_t *dims, int rank) {
    an_value *shape = an_literal(d->b, AN_TENSOR(AN_INT32, rank), dims);
    return AN_EMIT(d->b, AN_OP_RESHAPE, {"x", x}, {"shape", shape});
}

static an_value *norm(const decoder *d, const char *name, an_value *x, int32_t size) {
    module_name full = module(d, name);
    an_value *gain = an_weights_vector(d->weights, full.text, "weight", size);
    return AN_EMIT(d->b, AN_OP_RMS_NORM, {"x", x}, {"gamma", gain}, {"epsilon", d->epsilon});
}

static an_value *linear(const decoder *d, const char *name, an_value *x, int32_t inputs, int32_t outputs, bool biased) {
    module_name full = module(d, name);
    an_value *weight = an_weights_matrix(d->weights, full.text, outputs, inputs);
    an_value *bias = biased ? an_weights_vector(d->weights, full.text, "bias", outputs) : NULL;
    return AN_EMIT(d->b, AN_OP_LINEAR, {"x", x}, {"weight", weight}, {"bias", bias});
}

static an_value *project_heads(const decoder *d, const char *name, an_value *x, int32_t heads) {
    const an_config *c = d->config;
    an_value *flat = linear(d, name, x, c->hidden, heads * c->head_size, c->qkv_bias);
    return reshape(d, flat, (int32_t[]){-1, heads, c->head_size}, 3);
}

static an_value *rotate(const decoder *d, const char *norm_name, an_value *x) {
    if (d->config->family->head_norms) x = norm(d, norm_name, x, d->config->head_size);
    return AN_EMIT(d->b, AN_OP_ROPE, {"x", x}, {"positions", d->inputs.positions}, {"frequencies", d->frequencies},
                   {"scale", d->rope_scale});
}

static an_value *attend(const decoder *d, an_value *x, an_value *cache) {
    const an_config *c = d->config;
    an_value *query = project_heads(d, "self_attn.q_proj", x, c->heads);
    an_value *key = project_heads(d, "self_attn.k_proj", x, c->kv_heads);
    an_value *value = project_heads(d, "self_attn.v_proj", x, c->kv_heads);
    query = rotate(d, "self_attn.q_norm", query);
    key = rotate(d, "self_attn.k_norm", key);
    an_attention_args args = {query, key, value, cache, (float)(1 / sqrt(c->head_size))};
    an_value *mixed = an_language_attention(d->b, &d->inputs, args);
    return reshape(d, mixed, (int32_t[]){-1, c->heads * c->head_size}, 2);
}

static an_value *feed_forward(const decoder *d, an_value *x) {
    const an_config *c = d->config;
    an_value *gate = linear(d, "mlp.gate_proj", x, c->hidden, c->intermediate, c->mlp_bias);
    an_value *up = linear(d, "mlp.up_proj", x, c->hidden, c->intermediate, c->mlp_bias);
    gate = AN_EMIT(d->b, AN_OP_SILU, {"x", gate});
    an_value *inner = AN_EMIT(d->b, AN_OP_MUL, {"x", gate}, {"y", up});
    return linear(d, "mlp.down_proj", inner, c->intermediate, c->hidden, c->mlp_bias);
}

static an_value *cache_input(const decoder *d, int32_t index) {
    char name[32];
    (void)snprintf(name, sizeof name, "cache_%d", index);
    return an_language_kv_cache(d->b, name, d->config->kv_heads, d->config->head_size, 0);
}

static an_value *layer(decoder *d, int32_t index, an_value *x, an_value *rows) {
    const an_config *c = d->config;
    (void)snprintf(d->prefix, sizeof d->prefix, "model.layers.%d.", index);
    an_value *cache = cache_input(d, index);
    an_value *mixed = attend(d, norm(d, "input_layernorm", x, c->hidden), cache);
    if (index == c->layers - 1) {
        /* No token sees another from here on, so only the rows that need logits go further. */
        mixed = gather(d, mixed, rows);
        x = gather(d, x, rows);
    }
    x = add(d, x, linear(d, "self_attn.o_proj", mixed, c->heads * c->head_size, c->hidden, c->output_bias));
    return add(d, x, feed_forward(d, norm(d, "post_attention_layernorm", x, c->hidden)));
}

an_value *an_decoder_build(an_weights *weights) {
    an_builder *b = weights->builder;
    const an_config *c = weights->config;
    decoder d = {.weights = weights, .b = b, .config = c};
    d.inputs = an_language_begin(b);
    d.frequencies = an_literal(b, AN_TENSOR(AN_FP32, c->head_size / 2), c->rope.frequencies);
    d.rope_scale = an_float(b, c->rope.scale);
    d.epsilon = an_float(b, c->epsilon);

    an_value *embedding, *head;
    an_weights_tables(weights, &embedding, &head);
    an_value *x = gather(&d, embedding, d.inputs.tokens);
    x = AN_EMIT(b, AN_OP_CAST, {"x", x}, {"dtype", an_string(b, "fp32")});
    for (int32_t i = 0; i < c->layers; i++) x = layer(&d, i, x, d.inputs.rows);
    (void)snprintf(d.prefix, sizeof d.prefix, "model.");
    x = norm(&d, "norm", x, c->hidden);
    return an_language_output(b, AN_LOGITS, AN_EMIT(b, AN_OP_LINEAR, {"x", x}, {"weight", head}));
}
