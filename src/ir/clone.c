#include "ir/clone.h"

#include <stdlib.h>
#include <string.h>

/* After the first failure, every later step does nothing. */
typedef struct {
    an_program *into;
    an_value **twins; /* by id */
    size_t value_count;
    an_code code;
    an_error *error;
} cloner;

static void *copy(cloner *c, const void *bytes, size_t size) {
    an_arena *arena = &c->into->arena;
    if (c->code == ANNEAL_OK) c->code = an_bounds_check(c->into->bounds, size, arena->bytes + size, c->error);
    if (c->code != ANNEAL_OK) return NULL;
    void *memory = bytes ? an_arena_copy(arena, bytes, size) : an_arena_alloc(arena, size);
    if (!memory) c->code = an_no_memory(c->error);
    return memory;
}

static const char *copy_text(cloner *c, const char *text) { return text ? copy(c, text, strlen(text)) : NULL; }

static void define(cloner *c, an_value *twin, const an_value *value, an_op *op) {
    *twin = (an_value){.name = copy_text(c, value->name), .type = value->type, .op = op, .id = value->id};
    if (value->id < c->value_count) c->twins[value->id] = twin;
}

static an_value *twin_of(cloner *c, const an_value *value) {
    an_value *twin = value->id < c->value_count ? c->twins[value->id] : NULL;
    if (!twin && c->code == ANNEAL_OK)
        c->code = an_fail(c->error, ANNEAL_INVALID, "%s is used before it is defined", value->name);
    return twin;
}

static an_value **copy_inputs(cloner *c, an_value *const *inputs, size_t count) {
    an_value **list = copy(c, NULL, count * sizeof(an_value *));
    an_value *values = copy(c, NULL, count * sizeof *values);
    if (!list || !values) return NULL;
    for (size_t i = 0; i < count; i++) {
        list[i] = &values[i];
        define(c, list[i], inputs[i], NULL);
    }
    return list;
}

static an_value **copy_outputs(cloner *c, an_value *const *outputs, size_t count) {
    an_value **list = copy(c, NULL, count * sizeof(an_value *));
    if (!list) return NULL;
    for (size_t i = 0; i < count; i++) list[i] = twin_of(c, outputs[i]);
    return list;
}

static void copy_data(cloner *c, an_op *op) {
    op->data.blob.path = copy_text(c, op->data.blob.path);
    if (!op->data.bytes || op->result_count != 1) return;
    const an_type *type = &op->results[0].type;
    if (type->dtype == AN_STRING)
        op->data.bytes = copy_text(c, op->data.bytes);
    else if (an_type_elements(type, 0) >= 0 && an_type_bytes(type) <= AN_LITERAL_BYTES)
        op->data.bytes = copy(c, op->data.bytes, an_type_bytes(type));
}

static an_op *copy_ops(cloner *c, const an_op *ops, int depth);

static an_block *copy_blocks(cloner *c, const an_block *blocks, int depth) {
    if (blocks && depth > AN_MAX_BLOCK_DEPTH && c->code == ANNEAL_OK)
        c->code = an_fail(c->error, ANNEAL_LIMIT, "blocks are nested more than %d deep", AN_MAX_BLOCK_DEPTH);
    an_block *first = NULL, **link = &first;
    for (const an_block *block = blocks; block; block = block->next) {
        an_block *twin = copy(c, block, sizeof *block);
        *link = twin;
        if (!twin) break;
        twin->inputs = copy_inputs(c, block->inputs, block->input_count);
        twin->ops = copy_ops(c, block->ops, depth);
        twin->outputs = copy_outputs(c, block->outputs, block->output_count);
        link = &twin->next;
    }
    return first;
}

static an_op *copy_ops(cloner *c, const an_op *ops, int depth) {
    an_op *first = NULL, **link = &first;
    for (const an_op *op = ops; op; op = op->next) {
        an_op *twin = copy(c, op, sizeof *op);
        *link = twin;
        if (!twin) break;
        twin->other = copy_text(c, op->other);
        twin->args = copy(c, NULL, op->arg_count * sizeof(an_arg));
        twin->results = copy(c, NULL, op->result_count * sizeof(an_value));
        if (!twin->args || !twin->results) break;
        for (size_t i = 0; i < op->arg_count; i++)
            twin->args[i] = (an_arg){copy_text(c, op->args[i].name), twin_of(c, op->args[i].value)};
        twin->blocks = copy_blocks(c, op->blocks, depth + 1);
        for (size_t i = 0; i < op->result_count; i++) define(c, &twin->results[i], &op->results[i], twin);
        if (op->kind == AN_OP_CONST) copy_data(c, twin);
        link = &twin->next;
    }
    return first;
}

static an_flexible **copy_flexible(cloner *c, const an_func *func) {
    an_flexible **list = func->flexible ? copy(c, NULL, func->input_count * sizeof(an_flexible *)) : NULL;
    if (!list) return NULL;
    for (size_t i = 0; i < func->input_count; i++) {
        const an_flexible *sizes = func->flexible[i];
        list[i] = sizes ? copy(c, sizes, sizeof *sizes) : NULL;
        if (list[i] && sizes->choices)
            list[i]->choices = copy(c, sizes->choices, sizes->choice_count * sizeof *sizes->choices);
    }
    return list;
}

an_code an_func_clone(const an_func *func, an_program *into, an_func **out, an_error *error) {
    *out = NULL;
    cloner c = {.into = into, .value_count = func->value_count, .error = error};
    c.twins = calloc(func->value_count + 1, sizeof(an_value *));
    if (!c.twins) return an_no_memory(error);
    an_func twin = *func;
    twin.name = copy_text(&c, func->name);
    twin.inputs = copy_inputs(&c, func->inputs, func->input_count);
    twin.flexible = copy_flexible(&c, func);
    twin.ops = copy_ops(&c, func->ops, 0);
    twin.outputs = copy_outputs(&c, func->outputs, func->output_count);
    twin.program = into;
    twin.next = NULL;
    free(c.twins);

    an_func **link = &into->funcs;
    while (*link) link = &(*link)->next;
    *out = copy(&c, &twin, sizeof twin);
    *link = *out;
    return c.code;
}
