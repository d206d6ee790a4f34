#include "model/describe.h"

#include <stdlib.h>

#include "base/assert.h"

enum { MAX_VOCABULARY = 1 << 24, MAX_LAYERS = 1024, MAX_HEADS = 1024 };

int32_t an_describe_size(const an_fields *settings, an_config *config, const char *key, int32_t most,
                         int32_t fallback) {
    int32_t size = an_field_int(settings, key, 1, most, fallback);
    if (size == 0) config->usable = false;
    return size;
}

bool an_describe_flag(const an_fields *settings, an_config *config, const char *key, bool fallback) {
    size_t errors = settings->problems->errors;
    bool flag = an_field_bool(settings, key, fallback);
    if (settings->problems->errors != errors) config->usable = false;
    return flag;
}

void an_describe_outline(const an_fields *settings, an_config *config) {
    AN_ASSERT(!config->layers);
    config->vocabulary = an_describe_size(settings, config, "vocab_size", MAX_VOCABULARY, AN_REQUIRED);
    config->hidden = an_describe_size(settings, config, "hidden_size", AN_MAX_WIDTH, AN_REQUIRED);
    config->tied = an_describe_flag(settings, config, "tie_word_embeddings", config->family->tied_by_default);
    int32_t count = an_describe_size(settings, config, "num_hidden_layers", MAX_LAYERS, AN_REQUIRED);
    if (count == 0) return;
    config->layers = calloc((size_t)count, sizeof *config->layers);
    if (config->layers) {
        config->layer_count = count;
    } else {
        an_problems_add(settings->problems, ANNEAL_NO_MEMORY, settings->file, "out of memory");
        config->usable = false;
    }
}

/* Gives 0 if it is wrong, or depends on a setting that is. */
static int32_t read_head_size(const an_fields *settings, int32_t hidden, int32_t heads) {
    int32_t size = 0;
    if (an_field(settings, "head_dim"))
        size = an_field_int(settings, "head_dim", 1, AN_MAX_WIDTH, AN_REQUIRED);
    else if (heads && hidden % heads)
        an_field_wrong(settings, ANNEAL_INVALID, "hidden_size", "a multiple of num_attention_heads, %d, or a head_dim",
                       heads);
    else if (heads)
        size = hidden / heads;
    if (size % 2 == 0 && size <= AN_MAX_ROPE_WIDTH) return size;
    an_problems_add(settings->problems, ANNEAL_UNSUPPORTED, settings->file,
                    "head_dim is %d, expected an even number of at most %d", size, AN_MAX_ROPE_WIDTH);
    return 0;
}

an_attention_config an_describe_attention(const an_fields *settings, an_config *config) {
    an_attention_config out = {0};
    out.heads = an_describe_size(settings, config, "num_attention_heads", MAX_HEADS, AN_REQUIRED);
    out.kv_heads = an_describe_size(settings, config, "num_key_value_heads", MAX_HEADS, out.heads);
    if (out.kv_heads && out.heads % out.kv_heads) {
        an_field_wrong(settings, ANNEAL_INVALID, "num_key_value_heads", "a divisor of num_attention_heads, %d",
                       out.heads);
        config->usable = false;
    }
    out.head_size = read_head_size(settings, config->hidden, out.heads);
    if (out.head_size)
        out.scale = (float)(1 / sqrt(out.head_size));
    else
        config->usable = false;
    out.qkv_bias = an_describe_flag(settings, config, "attention_bias", false);
    out.output_bias = out.qkv_bias;
    return out;
}

const json_t *an_describe_layer_list(const an_fields *settings, const an_config *config, const char *key) {
    const json_t *list = an_field(settings, key);
    if (!list || config->layer_count == 0) return NULL;
    if (json_array_size(list) == (size_t)config->layer_count) return list;
    an_field_wrong(settings, ANNEAL_INVALID, key, "a list with an item for each of the %d layers", config->layer_count);
    return NULL;
}

bool an_describe_check_layer_types(const an_fields *settings) {
    const json_t *types = an_field(settings, "layer_types");
    if (types && !json_is_array(types)) an_field_wrong(settings, ANNEAL_INVALID, "layer_types", "a list");
    for (size_t i = 0; i < json_array_size(types); i++) {
        if (an_json_is_text(json_array_get(types, i), "full_attention")) continue;
        an_field_item_wrong(settings, ANNEAL_UNSUPPORTED, "layer_types", i, "\"full_attention\"");
        break;
    }
    return types != NULL;
}

void an_describe_check_no_windows(const an_fields *settings, const an_config *config) {
    if (an_describe_check_layer_types(settings)) return;
    if (!an_field_bool(settings, "use_sliding_window", false)) return;
    /* A window that is left out has a default, so only a null switches it off. */
    if (json_is_null(json_object_get(settings->object, "sliding_window"))) return;
    if (an_field_int(settings, "max_window_layers", 0, INT32_MAX, 0) < config->layer_count)
        an_field_wrong(settings, ANNEAL_UNSUPPORTED, "use_sliding_window", "false: sliding windows are not supported");
}

static void check_causal_and_silu(const an_fields *settings) {
    const json_t *activation = an_field(settings, "hidden_act");
    if (activation && !an_json_is_text(activation, "silu") && !an_json_is_text(activation, "swish"))
        an_field_wrong(settings, ANNEAL_UNSUPPORTED, "hidden_act", "\"silu\"");
    if (json_is_false(an_field(settings, "is_causal")))
        an_field_wrong(settings, ANNEAL_UNSUPPORTED, "is_causal",
                       "true: attention in both directions is not supported");
}

void an_describe_dense(const an_fields *settings, an_config *config) {
    an_describe_outline(settings, config);
    an_layer_config layer;
    layer.attention = an_describe_attention(settings, config);
    layer.attention.rope = &config->rope;
    layer.mlp.width = an_describe_size(settings, config, "intermediate_size", AN_MAX_WIDTH, AN_REQUIRED);
    layer.mlp.bias = an_describe_flag(settings, config, "mlp_bias", false);
    for (int32_t i = 0; i < config->layer_count; i++) config->layers[i] = layer;

    config->epsilon = (float)an_field_number(settings, "rms_norm_eps", 1e-30, 1, AN_REQUIRED);
    an_rope_read(settings, layer.attention.head_size, &config->rope);
    config->max_context = config->rope.positions;
    check_causal_and_silu(settings);
}
