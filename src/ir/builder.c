#include "ir/builder.h"

#include <stdio.h>
#include <string.h>

static bool failed(const an_builder *builder) { return builder->error.code != ANNEAL_OK; }

/* Zeroed memory if `bytes` is NULL, otherwise a copy. */
static void *keep(an_builder *builder, an_arena *arena, const void *bytes, size_t size) {
    void *memory = bytes ? an_arena_copy(arena, bytes, size) : an_arena_alloc(arena, size);
    if (!memory) (void)an_no_memory(&builder->error);
    return memory;
}

static void *own(an_builder *builder, const void *bytes, size_t size) {
    return failed(builder) ? NULL : keep(builder, &builder->func->program->arena, bytes, size);
}

void an_builder_start(an_builder *builder, an_program *program, const char *name) {
    *builder = (an_builder){0};
    an_func *func = keep(builder, &program->arena, NULL, sizeof *func);
    if (!func) return;
    func->program = program;
    func->opset = AN_NEWEST_OPSET;
    builder->func = func;
    builder->tail = &func->ops;
    func->name = own(builder, name, strlen(name));
}

an_code an_builder_finish(an_builder *builder, an_value *const *outputs, size_t count, an_error *error) {
    an_value **copy = own(builder, outputs, count * sizeof(an_value *));
    if (failed(builder)) return an_fail(error, builder->error.code, "%s", builder->error.message);
    builder->func->outputs = copy;
    builder->func->output_count = count;
    an_func **link = &builder->func->program->funcs;
    while (*link) link = &(*link)->next;
    *link = builder->func;
    return ANNEAL_OK;
}

static void define(an_builder *builder, an_value *value, const char *name, an_op *op) {
    value->id = builder->func->value_count++;
    value->op = op;
    char numbered[32];
    if (!name) (void)snprintf(numbered, sizeof numbered, "v%zu", value->id);
    value->name = own(builder, name ? name : numbered, strlen(name ? name : numbered));
}

an_value *an_input(an_builder *builder, const char *name, an_type type) {
    an_value *value = own(builder, NULL, sizeof *value);
    if (!value) return NULL;
    an_func *func = builder->func;
    if (func->input_count == builder->input_capacity) {
        builder->input_capacity = 2 * builder->input_capacity + 8;
        an_value **grown = own(builder, NULL, builder->input_capacity * sizeof(an_value *));
        if (!grown) return NULL;
        for (size_t i = 0; i < func->input_count; i++) grown[i] = func->inputs[i];
        func->inputs = grown;
    }
    value->type = type;
    define(builder, value, name, NULL);
    func->inputs[func->input_count++] = value;
    return failed(builder) ? NULL : value;
}

static an_op *new_op(an_builder *builder, an_op_kind kind, size_t arg_count) {
    size_t results = an_op_lookup(kind)->results;
    an_op op = {.kind = kind, .result_count = results};
    op.args = own(builder, NULL, arg_count * sizeof(an_arg));
    op.results = own(builder, NULL, results * sizeof(an_value));
    return own(builder, &op, sizeof op);
}

static an_value *append(an_builder *builder, an_op *op, const char *name) {
    an_type types[AN_MAX_RESULTS];
    if (failed(builder) || an_op_infer(op, builder->func->opset, types, &builder->error) != ANNEAL_OK) return NULL;
    for (size_t i = 0; i < op->result_count; i++) {
        op->results[i].type = types[i];
        define(builder, &op->results[i], name, op);
    }
    *builder->tail = op;
    builder->tail = &op->next;
    return failed(builder) ? NULL : op->results;
}

an_value *an_const(an_builder *builder, const char *name, an_type type, an_data data) {
    an_op *op = new_op(builder, AN_OP_CONST, 0);
    if (!op) return NULL;
    op->results[0].type = type;
    op->data = data;
    return append(builder, op, name);
}

an_value *an_literal(an_builder *builder, an_type type, const void *bytes) {
    size_t size = an_type_elements(&type, 0) < 0 ? 0 : an_type_bytes(&type);
    return an_const(builder, NULL, type, (an_data){.bytes = own(builder, bytes, size)});
}

an_value *an_float(an_builder *builder, float number) {
    return an_literal(builder, (an_type){.dtype = AN_FP32}, &number);
}

an_value *an_string(an_builder *builder, const char *text) {
    return an_const(builder, NULL, (an_type){.dtype = AN_STRING}, (an_data){.bytes = own(builder, text, strlen(text))});
}

an_value *an_emit(an_builder *builder, an_op_kind kind, const an_arg *args, size_t count) {
    an_op *op = new_op(builder, kind, count);
    if (!op) return NULL;
    for (size_t i = 0; i < count; i++)
        if (args[i].value)
            op->args[op->arg_count++] = (an_arg){own(builder, args[i].name, strlen(args[i].name)), args[i].value};
    return append(builder, op, NULL);
}
