#include "mil/port/names.h"

#include <stdio.h>

#include "mil/scope.h"

typedef struct {
    an_scope taken;
    an_arena *arena;
    size_t first_new, next;
    bool failed;
} namer;

static void take_name(namer *n, an_value *value) {
    if (!an_scope_define(&n->taken, value)) n->failed = true;
}

static void note_names(an_op *op, void *user) {
    namer *n = user;
    for (size_t i = 0; i < op->result_count; i++)
        if (!op->is_inline && op->results[i].id < n->first_new) take_name(n, &op->results[i]);
    for (const an_block *block = op->blocks; block; block = block->next)
        for (size_t i = 0; i < block->input_count; i++) take_name(n, block->inputs[i]);
}

static void rename_value(namer *n, an_value *value) {
    char name[64];
    do {
        (void)snprintf(name, sizeof name, "ported_%zu", n->next);
        n->next++;
    } while (an_scope_find(&n->taken, name, strlen(name)));
    const char *kept = an_arena_copy(n->arena, name, strlen(name));
    if (kept)
        value->name = kept;
    else
        n->failed = true;
}

/* A new value that is an output has been named already. The builder's names are "v" and the id. */
static void name_new(an_op *op, void *user) {
    namer *n = user;
    for (an_value *value = op->results; value < op->results + op->result_count; value++) {
        char name[64];
        (void)snprintf(name, sizeof name, "v%zu", value->id);
        if (value->id >= n->first_new && strcmp(name, value->name) == 0) rename_value(n, value);
    }
}

an_code an_port_name_new_values(an_func *func, size_t first_new, an_error *error) {
    namer n = {.arena = &func->program->arena, .first_new = first_new};
    for (size_t i = 0; i < func->input_count; i++) take_name(&n, func->inputs[i]);
    an_each_op(func->ops, note_names, &n);
    an_each_op(func->ops, name_new, &n);
    an_scope_free(&n.taken);
    return n.failed ? an_no_memory(error) : ANNEAL_OK;
}

static void forget_names(an_op *op, void *user) {
    namer *n = user;
    op->is_inline = false;
    for (an_value *value = op->results; value < op->results + op->result_count; value++)
        if (an_scope_find(&n->taken, value->name, strlen(value->name)) != value) rename_value(n, value);
}

an_code an_mil_rename_values(an_func *func, an_error *error) {
    namer n = {.arena = &func->program->arena};
    for (size_t i = 0; i < func->input_count; i++) take_name(&n, func->inputs[i]);
    for (size_t i = 0; i < func->output_count; i++) take_name(&n, func->outputs[i]);
    an_each_op(func->ops, forget_names, &n);
    an_scope_free(&n.taken);
    return n.failed ? an_no_memory(error) : ANNEAL_OK;
}
