#include "mil/write.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/json.h"
#include "mil/blobs.h"
#include "mil/parse/program.h"
#include "mil/print.h"

/* Longer constants go into the weight file, even if the text spelled them out. */
enum { LONGEST_LITERAL = 256 };

static bool is_bound(const an_op *op) { return op->data.bytes || op->data.file; }

/* Reading a blob that is not bound fails, with the right message. */
static an_code refuse_unbound(const an_op *op, an_error *error) { return an_data_read(&op->data, 0, NULL, 0, error); }

static an_code add_record(an_op *op, const char *path, an_buffer *out, an_error *error) {
    static const char zeros[sizeof(an_blob_record)];
    const an_type *type = &op->results->type;
    if (!out->length) an_buffer_add(out, &(an_blob_header){.version = AN_BLOB_VERSION}, sizeof(an_blob_header));
    size_t at = an_round_up(out->length, sizeof zeros);
    an_buffer_add(out, zeros, at - out->length);
    size_t size = an_type_bytes(type);
    size_t bits = (size_t)an_type_elements(type, 0) * an_dtype_bits(type->dtype);
    an_blob_record record = {.sentinel = AN_BLOB_SENTINEL,
                             .code = an_blob_code(type->dtype),
                             .size = size,
                             .payload = at + sizeof record,
                             .unused_bits = an_round_up(bits, 8) - bits};
    an_buffer_add(out, &record, sizeof record);
    if (!is_bound(op)) return refuse_unbound(op, error);
    if (out->failed || !an_reserve(&out->data, &out->capacity, out->length + size + 1, 1)) return an_no_memory(error);
    AN_TRY(an_data_read(&op->data, 0, out->data + out->length, size, error));
    out->length += size;
    ((an_blob_header *)(void *)out->data)->count++;
    op->data.blob = (an_blob){path, at};
    return ANNEAL_OK;
}

static an_code merge(const an_constants *constants, int opset, const char *path, an_buffer *out, an_error *error) {
    size_t i = 0;
    while (i < constants->count) { /* Those from i to `end` are one blob. */
        size_t end = i + 1;
        while (end < constants->count && an_constant_repeats(constants, end)) end++;
        an_op *op = constants->ops[i];
        const an_type *type = &op->results->type;
        if (opset >= an_blob_opset(type->dtype) && (op->data.blob.path || an_type_bytes(type) > LONGEST_LITERAL))
            AN_TRY(add_record(op, path, out, error));
        else if (is_bound(op))
            op->data.blob = (an_blob){0};
        else
            return refuse_unbound(op, error);
        for (size_t j = i + 1; j < end; j++) constants->ops[j]->data = op->data;
        i = end;
    }
    return ANNEAL_OK;
}

an_code an_mil_merge_weights(an_program *program, const char *name, an_buffer *out, an_error *error) {
    char *path = an_arena_alloc(&program->arena, sizeof AN_MODEL_PATH + strlen(name));
    if (!path) return an_no_memory(error);
    strcat(strcpy(path, AN_MODEL_PATH), name);
    int opset = INT32_MAX;
    for (const an_func *func = program->funcs; func; func = func->next)
        if (func->opset < opset) opset = func->opset;
    an_constants constants = an_list_constants(program, NULL);
    an_code code = constants.failed ? an_no_memory(error) : merge(&constants, opset, path, out, error);
    free(constants.ops);
    return code;
}

static bool same_file(const char *a, const char *b) {
    struct stat first, second;
    return a && stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Two files cannot be replaced at once, so writing over the source could lose it. */
static an_code check_not_source(const an_program *program, const char *text, const char *weights, an_error *error) {
    const char *clash = same_file(program->path, text) ? text : NULL;
    for (size_t i = 0; !clash && i < program->file_count; i++)
        if (same_file(program->files[i]->path, weights)) clash = weights;
    return clash ? an_fail(error, ANNEAL_INVALID, "%s is the program's own file: choose another folder", clash)
                 : ANNEAL_OK;
}

static an_code write_both(an_program *program, const char *text_path, const char *weights_path, an_error *error) {
    an_buffer text = {0}, weights = {0};
    an_code code = check_not_source(program, text_path, weights_path, error);
    if (code == ANNEAL_OK) code = an_mil_merge_weights(program, AN_MERGED_WEIGHTS, &weights, error);
    if (code == ANNEAL_OK) code = an_mil_print(program, &text, error);
    if (code == ANNEAL_OK && weights.length) code = an_write_file(weights_path, weights.data, weights.length, error);
    if (code == ANNEAL_OK) code = an_write_file(text_path, text.data, text.length, error);
    an_buffer_free(&text);
    an_buffer_free(&weights);
    return code;
}

/* If the file exists, it describes the program that was just replaced. So it is rewritten even when there is no
 * default. */
static an_code write_default(const an_program *program, const char *path, an_error *error) {
    struct stat status;
    if (!program->funcs->next || (!program->default_func && lstat(path, &status) != 0)) return ANNEAL_OK;
    an_buffer text = {0};
    an_json_write(&text, json_pack("[{s:s*}]", AN_DEFAULT_FUNCTION, program->default_func));
    an_buffer_add_text(&text, "\n");
    an_code code = text.failed ? an_no_memory(error) : an_write_file(path, text.data, text.length, error);
    an_buffer_free(&text);
    return code;
}

an_code an_mil_write(an_program *program, const char *folder, an_error *error) {
    char *text = an_path_join(folder, "model.mil"), *weights = an_path_join(folder, AN_MERGED_WEIGHTS);
    char *metadata = an_path_join(folder, "metadata.json");
    an_code code = text && weights && metadata ? write_both(program, text, weights, error) : an_no_memory(error);
    if (code == ANNEAL_OK) code = write_default(program, metadata, error);
    free(metadata);
    free(text);
    free(weights);
    return code;
}
