#include "ir/ir.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/assert.h"
#include "base/watch.h"

bool an_pass_stops(const an_func *func) {
    return an_stops_after((an_pace){func->program->bounds.watch, 0}, AN_OP_WORK);
}

an_code an_bounds_check(an_bounds bounds, size_t work, uint64_t bytes, an_error *error) {
    if (an_stops_after((an_pace){bounds.watch, 0}, work)) return an_watch_result(bounds.watch, ANNEAL_OK, error);
    if (!bounds.memory || bytes <= bounds.memory) return ANNEAL_OK;
    return an_fail(error, ANNEAL_NO_MEMORY,
                   "the program needs at least %" PRIu64 " bytes of memory, and the limit is %" PRIu64, bytes,
                   bounds.memory);
}

an_code an_data_read_unchecked(const an_data *data, uint64_t offset, void *to, size_t size, an_error *error) {
    if (!data->bytes && !data->file)
        return an_fail(error, ANNEAL_NOT_FOUND, "the weight file %s is not loaded",
                       data->blob.path ? data->blob.path : "");
    if (!data->bytes) return an_file_read_unchecked(data->file, data->offset + offset, to, size, error);
    if (size) memcpy(to, (const char *)data->bytes + offset, size);
    return ANNEAL_OK;
}

an_code an_data_check_unchanged(const an_data *data, an_error *error) {
    return data->file && !data->bytes ? an_file_check_unchanged(data->file, error) : ANNEAL_OK;
}

an_code an_data_read(const an_data *data, uint64_t offset, void *to, size_t size, an_error *error) {
    AN_TRY(an_data_read_unchecked(data, offset, to, size, error));
    return an_data_check_unchanged(data, error);
}

an_program *an_program_new(void) { return calloc(1, sizeof(an_program)); }

void an_program_free(an_program *program) {
    if (!program) return;
    for (size_t i = 0; i < program->file_count; i++) an_file_close(program->files[i]);
    free(program->files);
    an_arena_free(&program->arena);
    free(program);
}

an_value *an_op_arg(const an_op *op, const char *name) {
    for (size_t i = 0; i < op->arg_count; i++)
        if (strcmp(op->args[i].name, name) == 0) return op->args[i].value;
    return NULL;
}

an_value *an_func_input(const an_func *func, const char *name) {
    for (size_t i = 0; i < func->input_count; i++)
        if (strcmp(func->inputs[i]->name, name) == 0) return func->inputs[i];
    return NULL;
}

an_func *an_program_func(const an_program *program, const char *name) {
    an_func *func = program->funcs;
    while (func && strcmp(func->name, name) != 0) func = func->next;
    return func;
}

an_code an_choose_func(const an_program *program, const char *name, an_func **out, an_error *error) {
    const char *usual = program->funcs->next ? "main" : program->funcs->name;
    if (program->default_func) usual = program->default_func;
    *out = an_program_func(program, name ? name : usual);
    if (*out) return ANNEAL_OK;
    an_error names = {0};
    for (const an_func *func = program->funcs; func; func = func->next)
        an_error_set(&names, ANNEAL_OK, "%.600s%s%s", names.message, func == program->funcs ? "" : ", ", func->name);
    if (name)
        return an_fail(error, ANNEAL_NOT_FOUND, "there is no function %.80s; the program has %s", name, names.message);
    return an_fail(error, ANNEAL_INVALID, "the program has no main function, so name one of %s", names.message);
}

const an_data *an_value_data(const an_value *value) {
    return an_value_from(value, AN_OP_CONST) ? &value->op->data : NULL;
}

const void *an_value_literal(const an_value *value, an_dtype dtype) {
    const an_data *data = an_value_data(value);
    return data && value->type.dtype == dtype ? data->bytes : NULL;
}

const an_op *an_value_from(const an_value *value, an_op_kind kind) {
    return value && value->op && value->op->kind == kind ? value->op : NULL;
}

const char *an_op_name(const an_op *op) {
    return op->kind == AN_OP_OTHER && op->other ? op->other : an_op_lookup(op->kind)->name;
}

bool an_value_known(const an_value *value) {
    if (!value || value->type.dtype == AN_STRING) return false;
    const an_data *data = an_value_data(value);
    return value->live || (data && data->bytes);
}

double an_value_number(const an_value *value, size_t i) {
    AN_ASSERT(an_value_known(value));
    an_dtype dtype = value->type.dtype;
    if (!value->live) return an_element_get(dtype, value->op->data.bytes, i);
    if (an_dtype_is_float(dtype)) return an_element_get(AN_FP32, value->live, i);
    return an_element_get(dtype == AN_UINT32 ? AN_UINT32 : AN_INT32, value->live, i);
}

double an_arg_number(const an_op *op, const char *name, double otherwise) {
    const an_value *value = an_op_arg(op, name);
    return an_value_known(value) && an_type_elements(&value->type, 0) == 1 ? an_value_number(value, 0) : otherwise;
}

const char *an_arg_string(const an_op *op, const char *name, const char *otherwise) {
    const char *text = an_value_literal(an_op_arg(op, name), AN_STRING);
    return text ? text : otherwise;
}

void an_each_op(an_op *ops, void (*visit)(an_op *op, void *user), void *user) {
    for (an_op *op = ops; op; op = op->next) {
        for (const an_block *block = op->blocks; block; block = block->next) an_each_op(block->ops, visit, user);
        visit(op, user);
    }
}

static void count_uses(const an_op *ops, an_value *const *outputs, size_t output_count, size_t *uses) {
    for (const an_op *op = ops; op; op = op->next) {
        for (size_t i = 0; i < op->arg_count; i++) uses[op->args[i].value->id]++;
        for (const an_block *block = op->blocks; block; block = block->next)
            count_uses(block->ops, block->outputs, block->output_count, uses);
    }
    for (size_t i = 0; i < output_count; i++) uses[outputs[i]->id]++;
}

size_t *an_count_uses(const an_func *func) {
    size_t *uses = calloc(func->value_count + 1, sizeof *uses);
    if (uses) count_uses(func->ops, func->outputs, func->output_count, uses);
    return uses;
}
