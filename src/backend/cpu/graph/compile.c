#include "backend/cpu/graph/compile.h"

#include <stdlib.h>

#include "backend/cpu/ops/table.h"
#include "base/assert.h"
#include "ir/clone.h"

static bool is_constant_op(const an_op *op) { return op->result_count && an_value_is_constant(op->results); }

static bool lower(an_builder *builder, an_op *op, void *user) {
    (void)user;
    const an_cpu_op *impl = an_cpu_op_for(op);
    if (!impl->lower) return false;
    an_define(builder, op->results, impl->lower(builder, op));
    return true;
}

/* ---- Cells ---- */

/* The cells of neighbouring values are neighbours too, so a node finds all its results from the first. */
static an_code add_cells(an_graph *g, an_value *values, size_t count) {
    an_cell *cells = an_context_alloc(&g->ctx, count, sizeof *cells);
    if (!cells) return ANNEAL_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        an_cell *cell = &cells[i];
        *cell = (an_cell){.value = &values[i], .declared = values[i].type};
        for (int axis = 0; axis < cell->declared.rank; axis++)
            if (cell->declared.dims[axis] < 0) cell->declared.dims[axis] = AN_UNKNOWN;
        g->ctx.cells[values[i].id] = cell;
    }
    return ANNEAL_OK;
}

static an_code allocate_tables(an_graph *g) {
    an_cpu_context *ctx = &g->ctx;
    const an_func *func = g->func;
    size_t most_results = 1;
    size_t nodes = 0;
    ctx->cells = an_context_alloc(ctx, func->value_count, sizeof(an_cell *));
    if (!ctx->cells) return ANNEAL_NO_MEMORY;
    for (size_t i = 0; i < func->input_count; i++) AN_TRY(add_cells(g, func->inputs[i], 1));
    for (an_op *op = func->ops; op; op = op->next) {
        if (an_stops_after(ctx->pace, AN_OP_WORK)) return ANNEAL_CANCELLED;
        AN_TRY(add_cells(g, op->results, op->result_count));
        most_results = an_max(most_results, op->result_count);
        if (!is_constant_op(op)) nodes++;
    }
    g->inferred = an_context_alloc(ctx, most_results, sizeof *g->inferred);
    g->nodes = an_context_alloc(ctx, nodes, sizeof *g->nodes);
    return g->inferred && g->nodes ? ANNEAL_OK : ANNEAL_NO_MEMORY;
}

static an_code load_if_constant(an_graph *g, an_cell *cell) {
    if (!an_value_is_constant(cell->value) || cell->view.at) return ANNEAL_OK;
    AN_TRY(an_cell_read_constant(&g->ctx, cell, true, &cell->view));
    cell->value->live = cell->view.at;
    return ANNEAL_OK;
}

/* ---- Nodes ---- */

/* The arrays have an entry for each value, by id. */
typedef struct {
    an_graph *graph;
    size_t *uses;
    size_t *tree_size; /* the operations in the elementwise tree that gives the value, or 0 */
    bool *absorbed;    /* it is computed within the node that reads it */
} planner;

/* An elementwise operation takes in those that only it reads, unless that would mean computing them repeatedly. */
static void grow_tree(planner *p, const an_op *op) {
    size_t size = 1;
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        size_t id = arg->value->id;
        if (!p->tree_size[id] || p->uses[id] != 1 || size + p->tree_size[id] > AN_MOST_FUSED) continue;
        an_type type = arg->value->type;
        type.dtype = op->results->type.dtype;
        bool along_axis = an_is_among(arg->name, "scale zero_point");
        if (along_axis || !an_type_equal(&type, &op->results->type)) continue;
        p->absorbed[id] = true;
        size += p->tree_size[id];
    }
    p->tree_size[op->results->id] = size;
}

/* Gives the number of arguments that the listed operations have. */
static size_t list_fused(const planner *p, an_cpu_node *node, const an_op *op) {
    size_t args = op->arg_count;
    for (size_t i = 0; i < op->arg_count; i++)
        if (p->absorbed[op->args[i].value->id]) args += list_fused(p, node, op->args[i].value->op);
    AN_ASSERT(node->fused_count < AN_MOST_FUSED);
    node->fused[node->fused_count++] = op;
    return args;
}

static void list_reads(const planner *p, an_cpu_node *node) {
    for (size_t i = 0; i < node->fused_count; i++) {
        const an_op *op = node->fused[i];
        for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
            if (p->absorbed[arg->value->id] || arg->value->type.dtype == AN_STRING) continue;
            node->reads[node->read_count++] = an_graph_cell(p->graph, arg->value);
            bool decides_sizes = an_op_param(op->kind, arg->name)->flags & AN_SIZES;
            if (decides_sizes && !an_value_is_constant(arg->value)) node->sized_at_run_time = true;
        }
    }
}

static an_code add_node(planner *p, const an_op *op) {
    an_graph *g = p->graph;
    an_cpu_context *ctx = &g->ctx;
    if (an_stops_after(ctx->pace, AN_OP_WORK)) return ANNEAL_CANCELLED;
    an_cpu_node *node = &g->nodes[g->node_count++];
    *node = (an_cpu_node){.op = op, .impl = an_cpu_op_for(op)};
    AN_ASSERT(node->impl->run);
    if (op->result_count) node->results = an_graph_cell(g, op->results);
    size_t args = list_fused(p, node, op);
    node->reads = an_context_alloc(ctx, args, sizeof(an_cell *));
    node->dying = an_context_alloc(ctx, args + op->result_count, sizeof(an_cell *));
    node->plan = an_context_alloc(ctx, 1, node->impl->plan_size);
    if (!node->reads || !node->dying || !node->plan) return ANNEAL_NO_MEMORY;
    list_reads(p, node);
    if (node->impl->compile) AN_TRY(node->impl->compile(ctx, node));
    an_context_release_scratch(ctx);
    for (size_t i = 0; i < node->read_count; i++) AN_TRY(load_if_constant(g, node->reads[i]));
    return ANNEAL_OK;
}

static an_code add_nodes(planner *p) {
    an_graph *g = p->graph;
    const an_func *func = g->func;
    for (const an_op *op = func->ops; op; op = op->next) {
        if (!an_cpu_op_for(op)->fuses) continue;
        if (an_stops_after(g->ctx.pace, AN_OP_WORK)) return ANNEAL_CANCELLED;
        grow_tree(p, op);
    }
    for (const an_op *op = func->ops; op; op = op->next) {
        bool absorbed = op->result_count && p->absorbed[op->results->id];
        if (!is_constant_op(op) && !absorbed) AN_TRY(add_node(p, op));
    }
    for (size_t i = 0; i < func->output_count; i++) AN_TRY(load_if_constant(g, an_graph_cell(g, func->outputs[i])));
    return ANNEAL_OK;
}

static an_code plan_nodes(an_graph *g) {
    size_t values = g->func->value_count + 1;
    planner p = {.graph = g,
                 .uses = an_count_uses(g->func),
                 .tree_size = calloc(values, sizeof *p.tree_size),
                 .absorbed = calloc(values, sizeof *p.absorbed)};
    an_code code = p.uses && p.tree_size && p.absorbed ? add_nodes(&p) : an_no_memory(g->ctx.error);
    free(p.uses);
    free(p.tree_size);
    free(p.absorbed);
    return code;
}

/* ---- Lifetimes ---- */

static void note_use(an_cpu_node *node, an_cell *cell, bool *needed_later) {
    if (cell->declared.state && node->op->kind == AN_OP_WRITE_STATE) {
        /* What the state held before is replaced, so it is let go by its last reader. That one may then change it in
         * place. */
        needed_later[cell->value->id] = false;
        return;
    }
    if (!needed_later[cell->value->id] && !an_value_is_constant(cell->value)) node->dying[node->dying_count++] = cell;
    needed_later[cell->value->id] = true;
}

/* Walks backwards, so the first use of a value that it meets is the last. */
static an_code find_last_uses(an_graph *g) {
    const an_func *func = g->func;
    bool *needed_later = calloc(func->value_count + 1, sizeof *needed_later);
    if (!needed_later) return an_no_memory(g->ctx.error);
    for (size_t i = 0; i < func->output_count; i++) needed_later[func->outputs[i]->id] = true;
    for (size_t i = 0; i < func->input_count; i++)
        if (func->inputs[i]->type.state) needed_later[func->inputs[i]->id] = true;
    for (size_t at = g->node_count; at-- > 0;) {
        an_cpu_node *node = &g->nodes[at];
        for (size_t i = 0; i < node->op->result_count; i++) note_use(node, &node->results[i], needed_later);
        for (size_t i = 0; i < node->read_count; i++) note_use(node, node->reads[i], needed_later);
    }
    free(needed_later);
    return ANNEAL_OK;
}

an_code an_graph_compile(an_graph *g, const an_func *func) {
    AN_TRY(an_func_clone(func, g->program, &g->func, g->ctx.error));
    AN_TRY(an_rewrite(g->func, lower, NULL, g->ctx.error));
    AN_TRY(allocate_tables(g));
    AN_TRY(plan_nodes(g));
    AN_TRY(find_last_uses(g));
    /* Long constants still point into the caller's program, which may now go. */
    for (an_op *op = g->func->ops; op; op = op->next)
        if (op->kind == AN_OP_CONST && op->results->type.dtype != AN_STRING) op->data = (an_data){0};
    an_heap_release_idle(&g->ctx.heap);
    return ANNEAL_OK;
}
