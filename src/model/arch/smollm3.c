/* smollm3.c: SmolLM3. It is Llama with some layers, usually every fourth, that do not rotate queries and keys. */
#include "model/blocks.h"
#include "model/describe.h"

static const char ROPE_FLAGS[] = "no_rope_layers";

/* In spite of the list's name, a 1 there means that the layer has RoPE. */
static void read_rope_flags(const an_fields *settings, an_config *config) {
    const json_t *flags = an_describe_layer_list(settings, config, ROPE_FLAGS);
    for (size_t i = 0; i < json_array_size(flags); i++) {
        const json_t *flag = json_array_get(flags, i);
        if (!an_json_is_int(flag, 0, 1)) {
            an_field_item_wrong(settings, ANNEAL_INVALID, ROPE_FLAGS, i, "1 for a layer with RoPE, or 0");
            return;
        }
        if (json_number_value(flag) == 0) config->layers[i].attention.rope = NULL;
    }
}

static void read_rope_interval(const an_fields *settings, an_config *config) {
    int32_t interval = an_field_int(settings, "no_rope_layer_interval", 1, INT32_MAX, 4);
    if (interval == 0) return;
    for (int32_t i = 0; i < config->layer_count; i++)
        if ((i + 1) % interval == 0) config->layers[i].attention.rope = NULL;
}

/* Without layer_types, the window goes to the layers that have no RoPE, whatever max_window_layers says. */
static void check_no_windows(const an_fields *settings) {
    if (an_describe_check_layer_types(settings)) return;
    if (an_field_bool(settings, "use_sliding_window", false) && an_field(settings, "sliding_window"))
        an_field_wrong(settings, ANNEAL_UNSUPPORTED, "use_sliding_window", "false: sliding windows are not supported");
}

static void describe(const an_fields *settings, an_config *config) {
    an_describe_dense(settings, config);
    if (an_field(settings, ROPE_FLAGS))
        read_rope_flags(settings, config);
    else
        read_rope_interval(settings, config);
    check_no_windows(settings);
}

const an_family an_arch_smollm3 = {
    .names = {{"smollm3", "SmolLM3ForCausalLM"}},
    .tied_by_default = true,
    .describe = describe,
    .build = an_block_decoder,
};
