#include "model/config.h"

enum { MAX_VOCABULARY = 1 << 24, MAX_WIDTH = 1 << 18, MAX_LAYERS = 1024, MAX_HEADS = 1024 };

static const an_family families[] = {
    {.model_type = "qwen3", .class_name = "Qwen3ForCausalLM", .head_norms = true, .chatml = true},
    {.model_type = "qwen2", .class_name = "Qwen2ForCausalLM", .fixed_bias = true, .chatml = true},
    {.model_type = "llama", .class_name = "LlamaForCausalLM"},
};

static const an_family *read_family(const an_fields *fields) {
    const json_t *type = an_field(fields, "model_type");
    for (size_t i = 0; i < AN_COUNT(families); i++)
        if (an_json_is_text(type, families[i].model_type)) return &families[i];
    an_field_wrong(fields, json_is_string(type) ? ANNEAL_UNSUPPORTED : ANNEAL_INVALID, "model_type",
                   "a supported architecture: \"qwen3\", \"qwen2\" or \"llama\"");
    return NULL;
}

/* Classifiers and embedding models share the model_type, and would load and talk nonsense. */
static void check_class(const an_fields *fields, const an_family *family) {
    const json_t *classes = an_field(fields, "architectures");
    if (classes && !json_is_array(classes)) an_field_wrong(fields, ANNEAL_INVALID, "architectures", "a list");
    for (size_t i = 0; i < json_array_size(classes); i++)
        if (an_json_is_text(json_array_get(classes, i), family->class_name)) return;
    if (json_array_size(classes) == 0) return;
    an_json_text found = an_json_describe(json_array_get(classes, 0));
    an_problem(fields->problems, ANNEAL_UNSUPPORTED, fields->file, "architectures names %s, expected \"%s\"",
               found.text, family->class_name);
}

static int32_t read_head_size(const an_fields *fields, const an_config *config) {
    int32_t size = 0;
    if (an_field(fields, "head_dim"))
        size = an_field_int(fields, "head_dim", 1, MAX_WIDTH, AN_REQUIRED);
    else if (config->heads && config->hidden % config->heads)
        an_field_wrong(fields, ANNEAL_INVALID, "hidden_size", "a multiple of num_attention_heads, %d, or a head_dim",
                       config->heads);
    else if (config->heads)
        size = config->hidden / config->heads;
    if (size % 2 == 0 && size <= AN_MAX_ROPE_WIDTH) return size;
    an_problem(fields->problems, ANNEAL_UNSUPPORTED, fields->file,
               "head_dim is %d, expected an even number of at most %d", size, AN_MAX_ROPE_WIDTH);
    return 0;
}

static void read_sizes(const an_fields *fields, an_config *config) {
    config->vocabulary = an_field_int(fields, "vocab_size", 1, MAX_VOCABULARY, AN_REQUIRED);
    config->hidden = an_field_int(fields, "hidden_size", 1, MAX_WIDTH, AN_REQUIRED);
    config->intermediate = an_field_int(fields, "intermediate_size", 1, MAX_WIDTH, AN_REQUIRED);
    config->layers = an_field_int(fields, "num_hidden_layers", 1, MAX_LAYERS, AN_REQUIRED);
    config->heads = an_field_int(fields, "num_attention_heads", 1, MAX_HEADS, AN_REQUIRED);
    config->kv_heads = an_field_int(fields, "num_key_value_heads", 1, MAX_HEADS, config->heads);
    if (config->kv_heads && config->heads % config->kv_heads)
        an_field_wrong(fields, ANNEAL_INVALID, "num_key_value_heads", "a divisor of num_attention_heads, %d",
                       config->heads);
    config->head_size = read_head_size(fields, config);
}

static void check_full_attention(const an_fields *fields, int32_t layers) {
    if (json_is_false(an_field(fields, "is_causal")))
        an_field_wrong(fields, ANNEAL_UNSUPPORTED, "is_causal", "true: attention in both directions is not supported");
    const json_t *types = an_field(fields, "layer_types");
    if (types && !json_is_array(types)) an_field_wrong(fields, ANNEAL_INVALID, "layer_types", "a list");
    for (size_t i = 0; i < json_array_size(types); i++) {
        if (an_json_is_text(json_array_get(types, i), "full_attention")) continue;
        an_json_text found = an_json_describe(json_array_get(types, i));
        an_problem(fields->problems, ANNEAL_UNSUPPORTED, fields->file,
                   "layer_types[%zu] is %s, expected \"full_attention\"", i, found.text);
        return;
    }
    /* Without the list, layers from max_window_layers on slide, unless the window is null. */
    if (!types && an_field_bool(fields, "use_sliding_window", false) &&
        !json_is_null(json_object_get(fields->object, "sliding_window")) &&
        an_field_int(fields, "max_window_layers", 0, INT32_MAX, 0) < layers)
        an_field_wrong(fields, ANNEAL_UNSUPPORTED, "use_sliding_window", "false: sliding windows are not supported");
}

static void check_activation(const an_fields *fields) {
    const json_t *name = an_field(fields, "hidden_act");
    if (name && !an_json_is_text(name, "silu") && !an_json_is_text(name, "swish"))
        an_field_wrong(fields, ANNEAL_UNSUPPORTED, "hidden_act", "\"silu\"");
}

/* A folder's own Python may compute anything. */
static void check_custom_code(const an_fields *fields) {
    if (an_field(fields, "model_file"))
        an_field_wrong(fields, ANNEAL_UNSUPPORTED, "model_file", "none: anneal does not run a folder's own code");
    /* transformers also passes over this one, unless it is told to trust it. */
    if (json_object_get(an_field(fields, "auto_map"), "AutoModelForCausalLM"))
        an_field_wrong(fields, ANNEAL_OK, "auto_map",
                       "none: anneal runs the standard model, not the folder's own code");
}

/* A setting that is left out takes MLX's default. The tensors' shapes then confirm it. */
static an_packing read_packing(const an_fields *fields) {
    const json_t *mode = an_field(fields, "mode");
    if (mode && !an_json_is_text(mode, "affine")) {
        an_field_wrong(fields, ANNEAL_UNSUPPORTED, "mode", "\"affine\"");
        return (an_packing){0};
    }
    an_packing packing = {an_field_int(fields, "bits", 1, 64, 4), an_field_int(fields, "group_size", 1, MAX_WIDTH, 64)};
    if (packing.bits == 1 || packing.bits == 7 || packing.bits > 8)
        an_field_wrong(fields, ANNEAL_UNSUPPORTED, "bits", "2, 3, 4, 5, 6 or 8");
    if (packing.group && packing.group != 32 && packing.group != 64 && packing.group != 128)
        an_field_wrong(fields, ANNEAL_UNSUPPORTED, "group_size", "32, 64 or 128");
    return packing;
}

static json_t *read_quantization(const an_fields *fields) {
    an_fields mlx = an_field_object(fields, "quantization"), general = an_field_object(fields, "quantization_config");
    if (!mlx.object && an_field(&general, "quant_method")) {
        an_field_wrong(&general, ANNEAL_UNSUPPORTED, "quant_method",
                       "none: the only quantised folders supported are MLX's");
        return NULL;
    }
    const an_fields *chosen = mlx.object ? &mlx : &general;
    read_packing(chosen);
    return chosen->object;
}

bool an_config_packing(const an_config *config, const char *module, an_problems *problems, an_packing *out) {
    size_t errors = problems->errors;
    an_fields fields = {config->quantization, "config.json", "quantization", problems};
    if (!config->quantization)
        an_problem(problems, ANNEAL_INVALID, fields.file, "quantization is missing, expected because %s is quantised",
                   module);
    if (json_is_object(an_field(&fields, module))) fields = an_field_object(&fields, module);
    *out = read_packing(&fields);
    return problems->errors == errors;
}

void an_config_read(const an_fields *fields, an_config *out) {
    size_t errors = fields->problems->errors;
    *out = (an_config){.family = read_family(fields)};
    if (!out->family) return;
    read_sizes(fields, out);
    bool attention_bias = an_field_bool(fields, "attention_bias", false);
    out->qkv_bias = attention_bias || out->family->fixed_bias;
    out->output_bias = attention_bias && !out->family->fixed_bias;
    out->mlp_bias = an_field_bool(fields, "mlp_bias", false);
    out->tied = an_field_bool(fields, "tie_word_embeddings", false);
    out->quantization = read_quantization(fields);
    out->usable = fields->problems->errors == errors;

    /* No shape depends on the rest. */
    out->epsilon = (float)an_field_number(fields, "rms_norm_eps", 1e-30, 1, AN_REQUIRED);
    an_rope_read(fields, out->head_size, &out->rope);
    check_class(fields, out->family);
    check_activation(fields);
    check_custom_code(fields);
    check_full_attention(fields, out->layers);
}
