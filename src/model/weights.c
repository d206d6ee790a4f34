#include "model/weights.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 128, WORD_BITS = 32, SAMPLED_ROWS = 64, SAMPLED_BYTES = 4096 };

static const char EMBEDDING[] = "model.embed_tokens", HEAD[] = "lm_head";
static const char *const MATRIX_PARTS[] = {"weight", "scales", "biases"};

static const an_tensor *find(const an_weights *w, const char *module, const char *part) {
    char name[LONGEST_NAME];
    (void)snprintf(name, sizeof name, "%s.%s", module, part);
    return an_store_find(w->store, name);
}

static void mark_used(an_weights *w, const an_tensor *tensor) {
    if (tensor) w->used[tensor - w->store->tensors.items] = true;
}

static void mark_matrix_used(an_weights *w, const char *module) {
    for (size_t i = 0; i < AN_COUNT(MATRIX_PARTS); i++) mark_used(w, find(w, module, MATRIX_PARTS[i]));
}

typedef struct {
    char text[16 + 22 * AN_MAX_RANK];
} shape_text;

static shape_text format_shape(const uint64_t *dims, size_t rank) {
    shape_text out = {"["};
    size_t at = 1;
    for (size_t i = 0; i < rank && i < AN_MAX_RANK; i++)
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s%" PRIu64, i ? ", " : "", dims[i]);
    (void)snprintf(out.text + at, sizeof out.text - at, "%s]", rank > AN_MAX_RANK ? ", ..." : "");
    return out;
}

static bool has_shape(const an_tensor *tensor, const uint64_t *dims, size_t rank) {
    return tensor->rank == rank && memcmp(tensor->dims, dims, rank * sizeof *dims) == 0;
}

/* The tensor, if it is there with the shape of `type`. */
static const an_tensor *take(an_weights *w, const char *module, const char *part, const an_type *type) {
    const an_tensor *tensor = find(w, module, part);
    mark_used(w, tensor);
    uint64_t dims[] = {(uint64_t)type->dims[0], (uint64_t)type->dims[1]};
    size_t rank = type->rank == 1 ? 1 : 2;
    if (tensor && has_shape(tensor, dims, rank)) return tensor;
    shape_text expected = format_shape(dims, rank);
    if (tensor) {
        shape_text found = format_shape(tensor->dims, tensor->rank);
        an_problem(w->problems, ANNEAL_INVALID, tensor->file_name, "%s has shape %s, expected %s from config.json",
                   tensor->name, found.text, expected.text);
    } else if (w->store->whole) {
        an_problem(w->problems, ANNEAL_INVALID, w->store->name, "%s.%s is missing, expected a tensor of shape %s",
                   module, part, expected.text);
    }
    return NULL;
}

static an_value *constant(an_weights *w, const an_tensor *tensor, an_type type) {
    return an_const(w->builder, tensor->name, type, (an_data){.file = tensor->file, .offset = tensor->offset});
}

/* A constant of this shape, in whichever float type it is stored. */
static an_value *take_floats(an_weights *w, const char *module, const char *part, an_type type) {
    static const char *const spellings[] = {[AN_FP32] = "F32", [AN_FP16] = "F16", [AN_BF16] = "BF16"};
    const an_tensor *tensor = take(w, module, part, &type);
    if (!tensor) return NULL;
    for (size_t i = 0; i < AN_COUNT(spellings); i++) {
        type.dtype = (an_dtype)i;
        if (strcmp(tensor->dtype, spellings[i]) == 0) return constant(w, tensor, type);
    }
    an_problem(w->problems, ANNEAL_UNSUPPORTED, tensor->file_name, "%s has type %s, expected BF16, F16 or F32",
               tensor->name, tensor->dtype);
    return NULL;
}

/* MLX stores each row's bit stream as 32-bit words. Rows are whole words, so together they are the IR's one stream. */
static an_value *take_integers(an_weights *w, const char *module, int64_t rows, int64_t columns, int32_t bits) {
    static const an_dtype widths[] = {
        [2] = AN_UINT2, [3] = AN_UINT3, [4] = AN_UINT4, [5] = AN_UINT5, [6] = AN_UINT6, [8] = AN_UINT8};
    const an_tensor *tensor = take(w, module, "weight", &AN_TENSOR(AN_UINT32, rows, columns * bits / WORD_BITS));
    if (!tensor) return NULL;
    if (strcmp(tensor->dtype, "U32") == 0) return constant(w, tensor, AN_TENSOR(widths[bits], rows, columns));
    an_problem(w->problems, ANNEAL_INVALID, tensor->file_name, "%s has type %s, expected U32 because it has scales",
               tensor->name, tensor->dtype);
    return NULL;
}

static an_value *take_quantized(an_weights *w, const char *module, int64_t rows, int64_t columns) {
    w->quantized = true;
    mark_matrix_used(w, module);
    an_packing packing;
    if (!an_config_packing(w->config, module, w->problems, &packing)) return NULL;
    if (columns % packing.group) {
        an_problem(w->problems, ANNEAL_INVALID, "config.json",
                   "the group_size of %s is %d, expected a divisor of its %" PRId64 " columns", module, packing.group,
                   columns);
        return NULL;
    }
    an_type groups = AN_TENSOR(AN_FP32, rows, columns / packing.group);
    an_value *data = take_integers(w, module, rows, columns, packing.bits);
    an_value *scale = take_floats(w, module, "scales", groups);
    an_value *bias = take_floats(w, module, "biases", groups);
    if (!data || !scale || !bias) return NULL;
    if (scale->type.dtype == bias->type.dtype)
        return AN_EMIT(w->builder, AN_OP_SCALE_BIAS, {"data", data}, {"scale", scale}, {"bias", bias});
    const an_tensor *biases = find(w, module, "biases");
    an_problem(w->problems, ANNEAL_INVALID, biases->file_name, "%s has type %s, expected %s like its scales",
               biases->name, biases->dtype, find(w, module, "scales")->dtype);
    return NULL;
}

an_value *an_weights_vector(an_weights *weights, const char *module, const char *part, int64_t size) {
    weights->parameters += (uint64_t)size;
    return take_floats(weights, module, part, AN_TENSOR(AN_FP32, size));
}

an_value *an_weights_matrix(an_weights *weights, const char *module, int64_t rows, int64_t columns) {
    weights->parameters += (uint64_t)(rows * columns);
    if (find(weights, module, "scales") || find(weights, module, "biases"))
        return take_quantized(weights, module, rows, columns);
    return take_floats(weights, module, "weight", AN_TENSOR(AN_FP32, rows, columns));
}

static bool read_sample(const an_weights *w, const an_tensor *tensor, uint64_t at, void *to, size_t size) {
    an_source source = {.problems = w->problems};
    return an_source_read(&source, tensor->file_name, tensor->file, tensor->offset + at, to, size);
}

/* Reading both tables whole would take longer than all the rest of validation, so rows spread from the first to the
 * last stand for them. A head that was trained apart differs in nearly every row. */
static bool look_equal(const an_weights *w, const an_tensor *a, const an_tensor *b) {
    if (!a || !b) return a == b;
    if (strcmp(a->dtype, b->dtype) != 0 || !has_shape(a, b->dims, b->rank)) return false;
    if (w->problems->errors || a->rank != 2 || a->bytes == 0) return true; /* it is refused either way */
    uint64_t rows = a->dims[0], row_bytes = a->bytes / rows;
    size_t size = an_min(row_bytes, SAMPLED_BYTES);
    for (uint64_t i = 0; i < SAMPLED_ROWS; i++) {
        uint64_t at = i * (rows - 1) / (SAMPLED_ROWS - 1) * row_bytes;
        char left[SAMPLED_BYTES], right[SAMPLED_BYTES];
        if (!read_sample(w, a, at, left, size) || !read_sample(w, b, at, right, size)) return true;
        if (memcmp(left, right, size) != 0) return false;
    }
    return true;
}

/* Whether a model that is said to be tied has a stored head of its own after all. */
static bool head_differs(const an_weights *w) {
    const an_tensor *head = find(w, HEAD, "weight");
    if (!head || !find(w, EMBEDDING, "weight")) return false;
    for (size_t i = 0; i < AN_COUNT(MATRIX_PARTS); i++) {
        if (look_equal(w, find(w, EMBEDDING, MATRIX_PARTS[i]), find(w, HEAD, MATRIX_PARTS[i]))) continue;
        an_problem(w->problems, ANNEAL_OK, head->file_name,
                   "%s differs from %s, expected equal because tie_word_embeddings is true; the stored head is used",
                   HEAD, EMBEDDING);
        return true;
    }
    return false;
}

void an_weights_tables(an_weights *weights, an_value **embedding, an_value **head) {
    int64_t rows = weights->config->vocabulary, columns = weights->config->hidden;
    if (!weights->config->tied || head_differs(weights)) {
        *embedding = an_weights_matrix(weights, EMBEDDING, rows, columns);
        *head = an_weights_matrix(weights, HEAD, rows, columns);
        return;
    }
    /* Of two names for one tensor, a writer may have kept either. */
    bool only_head = !find(weights, EMBEDDING, "weight") && find(weights, HEAD, "weight");
    *embedding = *head = an_weights_matrix(weights, only_head ? HEAD : EMBEDDING, rows, columns);
    mark_matrix_used(weights, HEAD);
}

/* Such as the head's bias, or an adapter's matrices for the embedding. */
static bool is_part_of_outer_module(const char *name) {
    static const char *const modules[] = {EMBEDDING, HEAD, "model.norm"};
    for (size_t i = 0; i < AN_COUNT(modules); i++)
        if (strncmp(name, modules[i], strlen(modules[i])) == 0 && name[strlen(modules[i])] == '.') return true;
    return false;
}

void an_weights_check_unused(const an_weights *weights) {
    static const char layers[] = "model.layers.";
    const an_tensor_list *list = &weights->store->tensors;
    for (size_t i = 0; i < list->count; i++) {
        const an_tensor *tensor = &list->items[i];
        /* Old checkpoints store the frequencies, which transformers ignores too. */
        if (weights->used[i] || strstr(tensor->name, "rotary_emb.inv_freq")) continue;
        if (strstr(tensor->name, ".lora_"))
            an_problem(weights->problems, ANNEAL_UNSUPPORTED, tensor->file_name,
                       "found %.200s of a LoRA adapter, which anneal does not apply: merge it with PEFT's "
                       "merge_and_unload() or `mlx_lm.fuse`, and load the result",
                       tensor->name);
        else if (is_part_of_outer_module(tensor->name))
            an_problem(weights->problems, ANNEAL_UNSUPPORTED, tensor->file_name,
                       "found %.200s, expected no such tensor: the answer depends on it, and anneal does not apply it",
                       tensor->name);
        else if (strncmp(tensor->name, layers, strlen(layers)) == 0)
            an_problem(weights->problems, ANNEAL_INVALID, tensor->file_name,
                       "found %.200s, expected no such tensor in the layers that config.json describes", tensor->name);
        else
            an_problem(weights->problems, ANNEAL_OK, tensor->file_name, "%.200s is not used", tensor->name);
    }
}
