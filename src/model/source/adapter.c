#include "model/source/adapter.h"

static const char PEFT_CURE[] = "PEFT's merge_and_unload()", MLX_CURE[] = "`mlx_lm.fuse`";

bool an_adapter_refuse(const an_source *files) {
    /* MLX's come first, since it too writes an adapter_config.json. */
    static const char *const marks[][2] = {{"adapters.safetensors", MLX_CURE},
                                           {"adapters/adapters.safetensors", MLX_CURE},
                                           {"adapters.npz", MLX_CURE},
                                           {AN_ADAPTER_CONFIG, PEFT_CURE},
                                           {"adapter_model.safetensors", PEFT_CURE},
                                           {"adapter_model.bin", PEFT_CURE}};
    for (size_t i = 0; i < AN_COUNT(marks); i++) {
        if (!an_source_has(files, marks[i][0])) continue;
        an_problem(files->problems, ANNEAL_UNSUPPORTED, marks[i][0],
                   "found a LoRA or other adapter, which anneal does not apply: merge it into its base model with %s "
                   "and load the result%s",
                   marks[i][1],
                   an_source_has(files, "config.json") ? ", or move the adapter's files away to run the weights alone"
                                                       : "");
        return true;
    }
    return false;
}
