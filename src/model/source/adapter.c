#include "model/source/adapter.h"

static const char PEFT_CURE[] = "PEFT's merge_and_unload()", MLX_CURE[] = "`mlx_lm.fuse`";

bool an_adapter_refuse(const an_model_dir *dir) {
    /* MLX's come first, since it too writes an adapter_config.json. */
    static const struct {
        const char *file, *cure;
    } marks[] = {{"adapters.safetensors", MLX_CURE},
                 {"adapters/adapters.safetensors", MLX_CURE},
                 {"adapters.npz", MLX_CURE},
                 {AN_ADAPTER_CONFIG, PEFT_CURE},
                 {"adapter_model.safetensors", PEFT_CURE},
                 {"adapter_model.bin", PEFT_CURE}};
    for (size_t i = 0; i < AN_COUNT(marks); i++) {
        if (!an_model_dir_has(dir, marks[i].file)) continue;
        an_problems_add(
            dir->problems, ANNEAL_UNSUPPORTED, marks[i].file,
            "found a LoRA or other adapter, which anneal does not apply: merge it into its base model with %s "
            "and load the result%s",
            marks[i].cure,
            an_model_dir_has(dir, "config.json") ? ", or move the adapter's files away to run the weights alone" : "");
        return true;
    }
    return false;
}
