/* granite.c: dense Granite 3 and 4. They are Llama with four constant factors:
 *
 *     x = embedding_multiplier * embed(tokens)
 *     x += residual_multiplier * branch(x)        for attention and for the MLP
 *     scores = attention_multiplier * q . k       in place of 1 / sqrt(head size)
 *     logits = head(norm(x)) / logits_scaling
 *
 * Granite 4 is saved as a hybrid, which may also have Mamba layers and experts. Without those it is the same network,
 * but for the MLP, whose gate and up projections it keeps in one matrix. */
#include "model/blocks.h"
#include "model/describe.h"

static const char HYBRID[] = "granitemoehybrid";

typedef struct {
    float embedding, residual, logits;
} multipliers;

/* ---- Settings ---- */

static bool is_hybrid(const an_config *config) { return strcmp(config->model_type, HYBRID) == 0; }

/* Gives 1 after a problem too, so that the tensors can still be checked. */
static float read_multiplier(const an_fields *settings, const char *key) {
    double number = an_field_number(settings, key, 1e-6, 1e6, 1);
    return number > 0 ? (float)number : 1;
}

static bool check_only_attention(const an_fields *settings, const an_config *config) {
    /* Without the list, every layer is Mamba's. */
    if (!an_field(settings, "layer_types"))
        an_field_wrong(settings, ANNEAL_UNSUPPORTED, "layer_types",
                       "\"attention\" for each layer: Mamba layers are not supported");
    const json_t *types = an_describe_layer_list(settings, config, "layer_types");
    for (size_t i = 0; i < json_array_size(types); i++) {
        const json_t *type = json_array_get(types, i);
        if (an_json_is_text(type, "attention") || an_json_is_text(type, "full_attention")) continue;
        an_field_item_wrong(settings, ANNEAL_UNSUPPORTED, "layer_types", i,
                            "\"attention\": Mamba layers are not supported");
        return false;
    }
    return types != NULL;
}

static bool check_no_experts(const an_fields *settings) {
    /* The default is 8, so the setting must be there. */
    if (an_json_is_int(an_field(settings, "num_local_experts"), 0, 0)) return true;
    an_field_wrong(settings, ANNEAL_UNSUPPORTED, "num_local_experts", "0: mixtures of experts are not supported");
    return false;
}

static void describe_hybrid(const an_fields *settings, an_config *config) {
    if (!check_only_attention(settings, config)) config->usable = false;
    if (!check_no_experts(settings)) config->usable = false;
    if (!an_json_is_text(an_field(settings, "position_embedding_type"), "rope"))
        an_field_wrong(settings, ANNEAL_UNSUPPORTED, "position_embedding_type", "\"rope\"");
    /* intermediate_size is the width of an expert, and this MLP never has a bias. */
    int32_t width = an_describe_size(settings, config, "shared_intermediate_size", AN_MAX_WIDTH, AN_REQUIRED);
    for (int32_t i = 0; i < config->layer_count; i++) config->layers[i].mlp = (an_mlp_config){.width = width};
}

static void describe(const an_fields *settings, an_config *config) {
    an_describe_dense(settings, config);
    if (is_hybrid(config))
        describe_hybrid(settings, config);
    else
        an_describe_check_no_windows(settings, config);
    multipliers *by = config->own;
    by->embedding = read_multiplier(settings, "embedding_multiplier");
    by->residual = read_multiplier(settings, "residual_multiplier");
    by->logits = 1 / read_multiplier(settings, "logits_scaling");
    float scores = read_multiplier(settings, "attention_multiplier");
    for (int32_t i = 0; i < config->layer_count; i++) config->layers[i].attention.scale = scores;
}

/* ---- The network ---- */

static an_value *fused_mlp(an_network *net, int32_t width, an_value *x) {
    int32_t hidden = net->config->hidden;
    an_tensor_name fused = an_block_name(net, "shared_mlp.input_linear", "weight");
    an_value *halves[2];
    an_weights_split(net->weights, fused.text, AN_SHAPE(2 * (int64_t)width, hidden), (int64_t[]){width, width}, 2,
                     halves);
    an_value *gate = an_block_project(net, x, halves[0]);
    an_value *up = an_block_project(net, x, halves[1]);
    return an_block_linear(net, "shared_mlp.output_linear", an_block_swiglu(net, gate, up), width, hidden, false);
}

/* Converters cut a hybrid's fused matrix in two, and give the parts Llama's names. */
static bool has_fused_mlp(const an_network *net) {
    return is_hybrid(net->config) && !an_weights_has(net->weights, an_block_name(net, "mlp.gate_proj", "weight").text);
}

static an_value *build(an_network *net) {
    const an_config *config = net->config;
    const multipliers *by = config->own;
    an_value *x = an_block_scale(net, an_block_embed(net), by->embedding);
    for (int32_t i = 0; i < config->layer_count; i++) {
        const an_layer_config *layer = an_block_enter_layer(net, i);
        an_value *branch = an_block_attention_branch(net, &layer->attention, &x);
        x = an_block_add(net, x, an_block_scale(net, branch, by->residual));
        an_value *normed = an_block_norm(net, "post_attention_layernorm", x, config->hidden);
        branch = has_fused_mlp(net) ? fused_mlp(net, layer->mlp.width, normed) : an_block_mlp(net, &layer->mlp, normed);
        x = an_block_add(net, x, an_block_scale(net, branch, by->residual));
    }
    an_block_leave_layers(net);
    /* The logits' factor goes into the last norm's gain. They then stay a plain product, in which a backend can find
     * the largest without computing them all. */
    an_value *gain = an_cast(net->builder, an_block_weight(net, "norm", AN_SHAPE(config->hidden)), AN_FP32);
    return an_block_logits(net, an_block_rms_norm(net, x, an_block_scale(net, gain, by->logits)));
}

const an_family an_arch_granite = {
    .names = {{"granite", "GraniteForCausalLM"}, {HYBRID, "GraniteMoeHybridForCausalLM"}},
    .own_size = sizeof(multipliers),
    .describe = describe,
    .build = build,
};
