/* qwen2.c: Qwen2 and Qwen2.5. They are Llama with a bias on the query, key and value. */
#include "model/blocks.h"
#include "model/describe.h"

static void describe(const an_fields *settings, an_config *config) {
    an_describe_dense(settings, config);
    an_describe_check_no_windows(settings, config);
    for (int32_t i = 0; i < config->layer_count; i++) {
        /* transformers does the same, whatever attention_bias says. */
        config->layers[i].attention.qkv_bias = true;
        config->layers[i].attention.output_bias = false;
    }
}

const an_family an_arch_qwen2 = {
    .names = {{"qwen2", "Qwen2ForCausalLM"}},
    .chatml = true,
    .describe = describe,
    .build = an_block_decoder,
};
