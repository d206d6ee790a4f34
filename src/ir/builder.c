#include "ir/builder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/assert.h"
#include "ir/check.h"

/* Zeroed memory if `bytes` is NULL, otherwise a copy. */
static void *keep(an_builder *builder, an_arena *arena, const void *bytes, size_t size) {
    void *memory = bytes ? an_arena_copy(arena, bytes, size) : an_arena_alloc(arena, size);
    if (!memory) (void)an_no_memory(&builder->error);
    return memory;
}

static void *own(an_builder *builder, const void *bytes, size_t size) {
    if (an_builder_failed(builder)) return NULL;
    an_program *program = builder->func->program;
    if (an_bounds_check(program->bounds, size / 4, program->arena.bytes + size, &builder->error) != ANNEAL_OK)
        return NULL;
    return keep(builder, &program->arena, bytes, size);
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
    if (an_builder_failed(builder)) return an_fail(error, builder->error.code, "%s", builder->error.message);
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
    return an_builder_failed(builder) ? NULL : value;
}

void *an_builder_alloc(an_builder *builder, size_t size) { return own(builder, NULL, size); }

static an_value *append(an_builder *builder, an_op *op, const an_type *types, const char *name) {
    for (size_t i = 0; i < op->result_count; i++) {
        op->results[i].type = types[i];
        define(builder, &op->results[i], name, op);
    }
    if (an_builder_failed(builder)) return NULL;
    op->place = builder->place;
    op->next = *builder->tail;
    *builder->tail = op;
    builder->last = op;
    builder->tail = &op->next;
    return op->result_count ? op->results : NULL;
}

static an_value *infer_and_append(an_builder *builder, an_op *op, const char *name) {
    an_type *types = malloc((op->result_count + 1) * sizeof *types);
    an_code code =
        types ? an_op_infer(op, builder->func->opset, types, &builder->error) : an_no_memory(&builder->error);
    an_value *results = code == ANNEAL_OK ? append(builder, op, types, name) : NULL;
    free(types);
    return results;
}

an_value *an_const(an_builder *builder, const char *name, an_type type, an_data data) {
    an_value *result = own(builder, &(an_value){.type = type}, sizeof *result);
    an_op *op =
        own(builder, &(an_op){.kind = AN_OP_CONST, .results = result, .result_count = 1, .data = data}, sizeof *op);
    return op ? infer_and_append(builder, op, name) : NULL;
}

an_value *an_literal(an_builder *builder, an_type type, const void *bytes) {
    size_t size = an_type_is_fixed(&type) ? an_type_bytes(&type) : 0;
    return an_const(builder, NULL, type, (an_data){.bytes = own(builder, bytes, size)});
}

an_value *an_scalar(an_builder *builder, an_dtype dtype, double number) {
    uint64_t bits = 0;
    an_element_set(dtype, &bits, 0, number);
    return an_literal(builder, (an_type){.dtype = dtype}, &bits);
}

an_value *an_float(an_builder *builder, float number) { return an_scalar(builder, AN_FP32, number); }
an_value *an_int(an_builder *builder, int32_t number) { return an_scalar(builder, AN_INT32, number); }
an_value *an_bool(an_builder *builder, bool flag) { return an_scalar(builder, AN_BOOL, flag); }

an_value *an_ints(an_builder *builder, const int64_t *numbers, size_t count) {
    int32_t *elements = own(builder, NULL, count * sizeof *elements);
    if (!elements) return NULL;
    for (size_t i = 0; i < count; i++) elements[i] = (int32_t)numbers[i];
    return an_const(builder, NULL, AN_TENSOR(AN_INT32, (int64_t)count), (an_data){.bytes = elements});
}

an_value *an_string(an_builder *builder, const char *text) {
    return an_const(builder, NULL, (an_type){.dtype = AN_STRING}, (an_data){.bytes = own(builder, text, strlen(text))});
}

an_value *an_emit(an_builder *builder, an_op_kind kind, const an_arg *args, size_t count) {
    AN_ASSERT(kind != AN_OP_CONST && kind < AN_OP_OTHER);
    an_arg *kept = own(builder, NULL, count * sizeof *kept);
    an_op *op = own(builder, &(an_op){.kind = kind, .args = kept}, sizeof *op);
    if (!op) return NULL;
    for (size_t i = 0; i < count; i++)
        if (args[i].value)
            op->args[op->arg_count++] = (an_arg){own(builder, args[i].name, strlen(args[i].name)), args[i].value};
    if (an_builder_failed(builder)) return NULL;
    if (an_op_check(op, &op->result_count, &builder->error) != ANNEAL_OK) return NULL;
    op->results = own(builder, NULL, op->result_count * sizeof *op->results);
    return op->results ? infer_and_append(builder, op, NULL) : NULL;
}

an_value *an_emit_like(an_builder *builder, const an_op *op, const an_type *types) {
    an_op *twin = own(builder, op, sizeof *op);
    if (twin) twin->results = own(builder, NULL, op->result_count * sizeof *op->results);
    return twin && twin->results ? append(builder, twin, types, NULL) : NULL;
}

an_value *an_cast(an_builder *builder, an_value *value, an_dtype dtype) {
    if (!value || value->type.dtype == dtype) return value;
    return AN_EMIT(builder, AN_OP_CAST, {"dtype", an_string(builder, an_dtype_name(dtype))}, {"x", value});
}

/* The operation just added takes over the old value, so that no use of it needs to change. */
void an_define(an_builder *builder, an_value *old, an_value *value) {
    if (value && (!builder->last || value != builder->last->results || builder->last->result_count != 1))
        value = AN_EMIT(builder, AN_OP_IDENTITY, {"x", value});
    if (!value) return;
    old->type.dtype = value->type.dtype;
    old->op = value->op;
    old->op->results = old;
    builder->last = NULL;
}

an_code an_rewrite(an_func *func, an_rewrite_fn rewrite, void *user, an_error *error) {
    an_builder builder = {.func = func, .tail = &func->ops};
    while (*builder.tail) {
        an_op *op = *builder.tail;
        AN_TRY(an_bounds_check(func->program->bounds, AN_OP_WORK, 0, error));
        builder.place = op->place;
        builder.last = NULL;
        bool replaced = rewrite(&builder, op, user);
        if (an_builder_failed(&builder)) return an_fail(error, builder.error.code, "%s", builder.error.message);
        if (replaced)
            *builder.tail = op->next;
        else
            builder.tail = &op->next;
    }
    return ANNEAL_OK;
}

an_value *an_axis_size(an_builder *b, an_value *value, int axis) {
    if (value->type.dims[axis] >= 0) return an_int(b, (int32_t)value->type.dims[axis]);
    an_value *shape = AN_EMIT(b, AN_OP_SHAPE, {"x", value});
    an_value *zero = an_int(b, 0);
    an_value *index = an_int(b, axis);
    return AN_EMIT(b, AN_OP_GATHER, {"axis", zero}, {"indices", index}, {"x", shape});
}
