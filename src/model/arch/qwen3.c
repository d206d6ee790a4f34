/* qwen3.c: Qwen3. It is Llama with a norm on each head of the queries and keys, before the rotation. */
#include "model/blocks.h"
#include "model/describe.h"

static void describe(const an_fields *settings, an_config *config) {
    an_describe_dense(settings, config);
    an_describe_check_no_windows(settings, config);
    for (int32_t i = 0; i < config->layer_count; i++) config->layers[i].attention.head_norms = true;
}

const an_family an_arch_qwen3 = {
    .names = {{"qwen3", "Qwen3ForCausalLM"}},
    .chatml = true,
    .describe = describe,
    .build = an_block_decoder,
};
