#include "model/source/huggingface.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/assert.h"
#include "model/source/adapter.h"
#include "model/source/mlx_quantized.h"
#include "model/source/stored.h"

enum { SAMPLED_ROWS = 64, SAMPLED_BYTES = 4096 };

static const char CONFIG[] = "config.json";

typedef struct {
    an_model_source source;
    an_shards shards;
} folder_source;

static const an_shards *shards_of(const an_model_source *source) { return &((const folder_source *)source)->shards; }

static an_fields config_of(const an_model_source *source, an_problems *problems) {
    return (an_fields){.object = source->config, .file = CONFIG, .problems = problems};
}

/* ---- Settings ---- */

/* A folder's own Python may compute anything. */
static void check_custom_code(const an_fields *config) {
    if (an_field(config, "model_file"))
        an_field_wrong(config, ANNEAL_UNSUPPORTED, "model_file", "none: anneal does not run a folder's own code");
    /* This one is only a warning, since transformers also ignores it unless it is told to trust the code. */
    if (json_object_get(an_field(config, "auto_map"), "AutoModelForCausalLM"))
        an_field_wrong(config, ANNEAL_OK, "auto_map",
                       "none: anneal runs the standard model, not the folder's own code");
}

static bool check_settings(const an_model_source *source, an_problems *problems) {
    an_fields config = config_of(source, problems);
    bool understood = an_mlx_quantized_check(&config);
    check_custom_code(&config);
    return understood;
}

/* transformers reads the file that this setting names, whatever else is there. */
static void check_named_weights(const an_fields *config, const char *ours) {
    const json_t *name = an_field(config, "transformers_weights");
    if (name && !an_json_is_text(name, ours))
        an_field_wrong(config, ANNEAL_UNSUPPORTED, "transformers_weights",
                       "\"%s\", which is what anneal reads: rename that file, and remove this setting", ours);
}

/* ---- Tensors ---- */

static void open_tensors(an_model_source *source, const an_model_dir *dir) {
    an_shards *shards = &((folder_source *)source)->shards;
    an_shards_open(dir, shards);
    an_fields config = config_of(source, dir->problems);
    check_named_weights(&config, shards->name);
    source->tensor_file = shards->name;
    source->complete = shards->complete;
    source->tensor_count = shards->tensors.count;
    for (size_t i = 0; i < shards->tensors.count; i++) source->tensor_bytes += shards->tensors.items[i].bytes;
}

static ptrdiff_t find(const an_model_source *source, const char *name) {
    const an_shards *shards = shards_of(source);
    const an_safetensor *tensor = an_shards_find(shards, name);
    return tensor ? tensor - shards->tensors.items : -1;
}

static an_source_entry entry(const an_model_source *source, size_t index) {
    AN_ASSERT(index < source->tensor_count);
    const an_safetensor *tensor = &shards_of(source)->tensors.items[index];
    return (an_source_entry){.name = tensor->name, .file = tensor->file_name};
}

static void skip(const an_model_source *source, an_source_reader *reader, const char *name) {
    const an_shards *shards = shards_of(source);
    an_mlx_tensors stored = an_mlx_quantized_find(shards, name);
    an_stored_mark_used(shards, reader, stored.weight);
    an_stored_mark_used(shards, reader, stored.scales);
    an_stored_mark_used(shards, reader, stored.biases);
}

static void read_tensor(const an_model_source *source, an_source_reader *reader, const an_tensor_request *request,
                        an_value **parts) {
    const an_shards *shards = shards_of(source);
    an_mlx_tensors stored = an_mlx_quantized_find(shards, request->name);
    if (request->shape.rank >= 2 && (stored.scales || stored.biases)) {
        reader->quantized = true;
        skip(source, reader, request->name);
        an_fields config = config_of(source, reader->problems);
        an_mlx_quantized_read(shards, &config, reader, request, parts);
        return;
    }
    an_type type = request->shape;
    const an_safetensor *tensor = an_stored_take_floats(shards, reader, request->name, &type);
    if (!tensor) return;
    for (size_t i = 0; i < request->part_count; i++)
        parts[i] = an_stored_constant(reader->builder, tensor, type, request, i);
}

static bool read_sample(an_problems *problems, const an_safetensor *tensor, uint64_t at, void *to, size_t size) {
    an_model_dir dir = {.problems = problems};
    return an_model_dir_read(&dir, tensor->file_name, tensor->file, tensor->offset + at, to, size);
}

/* Reading two vocabulary-sized tables whole would take longer than all the rest of validation, so rows spread from the
 * first to the last stand for them. Tables that were trained apart differ in nearly every row. */
static bool samples_equal(an_problems *problems, const an_safetensor *a, const an_safetensor *b) {
    if (!a || !b) return a == b;
    if (strcmp(a->dtype, b->dtype) != 0 || !an_safetensor_has_shape(a, b->dims, b->rank)) return false;
    if (problems->errors || a->rank != 2 || a->bytes == 0) return true; /* the folder is refused either way */
    uint64_t rows = a->dims[0], row_bytes = a->bytes / rows;
    size_t size = an_min(row_bytes, SAMPLED_BYTES);
    for (uint64_t i = 0; i < SAMPLED_ROWS; i++) {
        uint64_t at = i * (rows - 1) / (SAMPLED_ROWS - 1) * row_bytes;
        char left[SAMPLED_BYTES], right[SAMPLED_BYTES];
        if (!read_sample(problems, a, at, left, size) || !read_sample(problems, b, at, right, size)) return true;
        if (memcmp(left, right, size) != 0) return false;
    }
    return true;
}

static bool look_equal(const an_model_source *source, an_problems *problems, const char *a, const char *b) {
    an_mlx_tensors left = an_mlx_quantized_find(shards_of(source), a);
    an_mlx_tensors right = an_mlx_quantized_find(shards_of(source), b);
    return samples_equal(problems, left.weight, right.weight) && samples_equal(problems, left.scales, right.scales) &&
           samples_equal(problems, left.biases, right.biases);
}

/* ---- Opening and closing ---- */

static void close_tensors(an_model_source *source) {
    an_shards_close(&((folder_source *)source)->shards);
    source->tensor_file = NULL;
    source->complete = false;
    source->tensor_count = 0;
    source->tensor_bytes = 0;
}

static void destroy(an_model_source *source) {
    close_tensors(source);
    json_decref(source->config);
    free(source);
}

static const an_source_format FORMAT = {
    .check_settings = check_settings,
    .open_tensors = open_tensors,
    .find = find,
    .entry = entry,
    .read = read_tensor,
    .skip = skip,
    .look_equal = look_equal,
    .close_tensors = close_tensors,
    .destroy = destroy,
};

static bool check_is_folder(const an_model_dir *dir) {
    struct stat status;
    an_error error;
    if (stat(dir->path, &status) != 0)
        an_error_set_errno(&error, errno, "cannot open the folder");
    else if (!S_ISDIR(status.st_mode))
        an_error_set(&error, ANNEAL_INVALID, "found a file, expected a model folder that holds config.json");
    else
        return true;
    an_problems_add(dir->problems, error.code, dir->path, "%s", error.message);
    return false;
}

an_model_source *an_huggingface_open(const an_model_dir *dir, bool text_only) {
    if (!check_is_folder(dir)) return NULL;
    if (!an_model_dir_has(dir, CONFIG)) {
        /* If an adapter is all that there is, a list of the files that are missing would only mislead. */
        if (an_adapter_refuse(dir)) return NULL;
    } else if (!text_only) {
        (void)an_adapter_refuse(dir);
    }
    folder_source *folder = calloc(1, sizeof *folder);
    if (!folder) {
        an_problems_add(dir->problems, ANNEAL_NO_MEMORY, CONFIG, "out of memory");
        return NULL;
    }
    folder->source =
        (an_model_source){.format = &FORMAT, .config = an_model_dir_json(dir, CONFIG), .config_file = CONFIG};
    return &folder->source;
}
