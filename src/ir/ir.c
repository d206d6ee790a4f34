#include "ir/ir.h"

#include <stdlib.h>
#include <string.h>

an_code an_data_read(const an_data *data, uint64_t offset, void *to, size_t size, an_error *error) {
    if (!data->bytes) return an_file_read(data->file, data->offset + offset, to, size, error);
    memcpy(to, (const char *)data->bytes + offset, size);
    return ANNEAL_OK;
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

size_t *an_count_uses(const an_func *func) {
    size_t *uses = calloc(func->value_count + 1, sizeof *uses);
    if (!uses) return NULL;
    for (const an_op *op = func->ops; op; op = op->next)
        for (size_t i = 0; i < op->arg_count; i++) uses[op->args[i].value->id]++;
    for (size_t i = 0; i < func->output_count; i++) uses[func->outputs[i]->id]++;
    return uses;
}
