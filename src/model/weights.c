#include "model/weights.h"

#include <stdio.h>

#include "base/assert.h"

bool an_weights_has(const an_weights *weights, const char *name) {
    return weights->source->format->find(weights->source, name) >= 0;
}

static void read_parts(an_weights *weights, const an_tensor_request *request, an_value **parts) {
    AN_ASSERT(strlen(request->name) < AN_TENSOR_NAME_SIZE && an_type_is_fixed(&request->shape));
    for (size_t i = 0; i < request->part_count; i++) parts[i] = NULL;
    weights->parameters += (uint64_t)an_type_elements(&request->shape, 0);
    weights->source->format->read(weights->source, &weights->reader, request, parts);
}

an_value *an_weights_get(an_weights *weights, const char *name, an_type shape) {
    an_value *whole;
    read_parts(weights, &(an_tensor_request){.name = name, .shape = shape, .part_count = 1}, &whole);
    return whole;
}

void an_weights_split(an_weights *weights, const char *name, an_type shape, const int64_t *rows, size_t count,
                      an_value **parts) {
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) total += rows[i];
    AN_ASSERT(shape.rank > 0 && total == shape.dims[0]);
    an_tensor_request request = {.name = name, .shape = shape, .part_rows = rows, .part_count = count};
    read_parts(weights, &request, parts);
}

void an_weights_skip(an_weights *weights, const char *name) {
    weights->source->format->skip(weights->source, &weights->reader, name);
}

static bool starts_with(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

/* Whether the tensor lies in a module that the network computes with, as the head's bias or a norm's bias would. */
static bool is_in_used_module(const an_weights *weights, const char *name) {
    /* When these two are tied, one of them may have no weight of its own. */
    if (starts_with(name, AN_EMBEDDING_MODULE ".") || starts_with(name, AN_HEAD_MODULE ".")) return true;
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        if (dot - name >= AN_TENSOR_NAME_SIZE) break;
        char weight[AN_TENSOR_NAME_SIZE + sizeof ".weight"];
        (void)snprintf(weight, sizeof weight, "%.*s.weight", (int)(dot - name), name);
        ptrdiff_t index = weights->source->format->find(weights->source, weight);
        if (index >= 0 && weights->reader.used[index]) return true;
    }
    return false;
}

static void report_unused(const an_weights *weights, an_source_entry tensor) {
    an_problems *problems = weights->reader.problems;
    /* Old checkpoints store RoPE's frequencies, which transformers ignores too. */
    if (strstr(tensor.name, "rotary_emb.inv_freq")) return;
    if (strstr(tensor.name, ".lora_"))
        an_problems_add(problems, ANNEAL_UNSUPPORTED, tensor.file,
                        "found %.200s of a LoRA adapter, which anneal does not apply: merge it with PEFT's "
                        "merge_and_unload() or `mlx_lm.fuse`, and load the result",
                        tensor.name);
    else if (starts_with(tensor.name, "model.layers."))
        an_problems_add(problems, ANNEAL_INVALID, tensor.file,
                        "found %.200s, expected no such tensor in the layers that %s describes", tensor.name,
                        weights->source->config_file);
    else if (is_in_used_module(weights, tensor.name))
        an_problems_add(problems, ANNEAL_UNSUPPORTED, tensor.file,
                        "found %.200s, expected no such tensor: the answer depends on it, and anneal does not apply it",
                        tensor.name);
    else
        an_problems_add(problems, ANNEAL_OK, tensor.file, "%.200s is not used", tensor.name);
}

void an_weights_check_unused(const an_weights *weights) {
    const an_model_source *source = weights->source;
    for (size_t i = 0; i < source->tensor_count; i++)
        if (!weights->reader.used[i]) report_unused(weights, source->format->entry(source, i));
}
