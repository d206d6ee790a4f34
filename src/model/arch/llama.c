/* llama.c: Llama 2 and 3, and the models that share their network, such as SmolLM2. */
#include "model/blocks.h"
#include "model/describe.h"

static void describe(const an_fields *settings, an_config *config) {
    an_describe_dense(settings, config);
    an_describe_check_no_windows(settings, config);
}

const an_family an_arch_llama = {
    .names = {{"llama", "LlamaForCausalLM"}},
    .describe = describe,
    .build = an_block_decoder,
};
