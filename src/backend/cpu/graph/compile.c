/* compile.c: from a function to nodes, with their constants loaded and each tensor's last reader known. */
#include <stdlib.h>

#include "backend/cpu/graph/graph.h"
#include "ir/lower.h"

static bool is_constant_op(const an_op *op) { return op->kind == AN_OP_CONST || an_op_is(op->kind, AN_CONSTEXPR); }

/* A cast that changes no element's bits here. */
static bool only_relabels(const an_op *op) {
    an_dtype from = an_op_arg(op, "x")->type.dtype, to = op->results->type.dtype;
    return from == to || (to == AN_FP32 && an_dtype_is_float(from)) || (to == AN_INT32 && !an_dtype_is_float(from));
}

const an_handler *an_handler_for(const an_op *op) {
    switch (op->kind) {
    case AN_OP_CAST: return only_relabels(op) ? &an_reshaping : &an_elementwise;
    case AN_OP_IDENTITY:
    case AN_OP_RESHAPE:
    case AN_OP_SQUEEZE:
    case AN_OP_EXPAND_DIMS:
    case AN_OP_READ_STATE: return &an_reshaping;
    case AN_OP_TRANSPOSE: return &an_transposing;
    case AN_OP_SLICE_BY_INDEX:
    case AN_OP_SLICE_BY_SIZE: return &an_slicing;
    case AN_OP_SPLIT: return &an_splitting;
    case AN_OP_WRITE_STATE: return &an_writing_state;
    case AN_OP_CONCAT:
    case AN_OP_STACK: return &an_joining;
    case AN_OP_PAD: return &an_padding;
    case AN_OP_TILE: return &an_tiling;
    case AN_OP_SLICE_UPDATE: return &an_updating;
    case AN_OP_FILL:
    case AN_OP_FILL_LIKE: return &an_filling;
    case AN_OP_SHAPE: return &an_measuring;
    case AN_OP_RANGE_1D: return &an_ranging;
    case AN_OP_GATHER:
    case AN_OP_GATHER_ALONG_AXIS: return &an_gathering;
    case AN_OP_SOFTMAX:
    case AN_OP_LAYER_NORM:
    case AN_OP_INSTANCE_NORM:
    case AN_OP_L2_NORM: return &an_normalising;
    case AN_OP_CUMSUM: return &an_accumulating;
    case AN_OP_TOPK: return &an_ranking;
    case AN_OP_LINEAR:
    case AN_OP_MATMUL:
    case AN_OP_EINSUM: /* these two are lowered first */
    case AN_OP_SCALED_DOT_PRODUCT_ATTENTION: return &an_multiplying;
    case AN_OP_CONV: return &an_convolving;
    case AN_OP_CONV_TRANSPOSE: return &an_deconvolving;
    case AN_OP_MAX_POOL:
    case AN_OP_AVG_POOL: return &an_pooling;
    case AN_OP_UPSAMPLE_BILINEAR:
    case AN_OP_UPSAMPLE_NEAREST_NEIGHBOR: return &an_upsampling;
    case AN_OP_LSTM: return &an_recurring;
    default: break;
    }
    if (op->kind >= AN_OP_REDUCE_SUM && op->kind <= AN_OP_REDUCE_ARGMIN) return &an_reducing;
    return an_op_is(op->kind, AN_ELEMENTWISE) ? &an_elementwise : NULL;
}

static bool lower(an_builder *b, an_op *op, void *user) {
    (void)user;
    if (op->kind != AN_OP_EINSUM && op->kind != AN_OP_SCALED_DOT_PRODUCT_ATTENTION) return false;
    an_define(b, op->results,
              op->kind == AN_OP_EINSUM ? an_lower_einsum(b, op) : an_lower_dot_attention(b, op, AN_FP32));
    return true;
}

/* ---- Cells ---- */

static an_code add_cell(an_graph *g, an_value *value) {
    an_cell *cell = g->cells[value->id] = an_graph_alloc(g, 1, sizeof *cell);
    if (!cell) return ANNEAL_NO_MEMORY;
    *cell = (an_cell){.value = value, .declared = value->type};
    for (int i = 0; i < value->type.rank; i++)
        if (value->type.dims[i] < 0) cell->declared.dims[i] = AN_UNKNOWN;
    return ANNEAL_OK;
}

static an_code add_cells(an_graph *g) {
    const an_func *func = g->func;
    size_t most_results = 1, nodes = 0;
    g->cells = an_graph_alloc(g, func->value_count, sizeof(an_cell *));
    if (!g->cells) return ANNEAL_NO_MEMORY;
    for (size_t i = 0; i < func->input_count; i++) AN_TRY(add_cell(g, func->inputs[i]));
    for (an_op *op = func->ops; op; op = op->next) {
        if (an_stops_after(g->pace, AN_OP_WORK)) return ANNEAL_CANCELLED;
        for (size_t i = 0; i < op->result_count; i++) AN_TRY(add_cell(g, &op->results[i]));
        most_results = an_max(most_results, op->result_count);
        nodes += !is_constant_op(op);
    }
    g->inferred = an_graph_alloc(g, most_results, sizeof *g->inferred);
    g->nodes = an_graph_alloc(g, nodes, sizeof *g->nodes);
    return g->inferred && g->nodes ? ANNEAL_OK : ANNEAL_NO_MEMORY;
}

static an_code load(an_graph *g, an_cell *cell) {
    if (!an_value_is_constant(cell->value) || cell->view.at) return ANNEAL_OK;
    AN_TRY(an_read_constant(g, cell, true, &cell->view));
    cell->value->live = cell->view.at;
    return ANNEAL_OK;
}

/* ---- Nodes ---- */

typedef struct {
    an_graph *graph;
    size_t *uses;
    size_t *tree;   /* by id: the operations in the elementwise tree that gives the value, or 0 */
    bool *absorbed; /* by id: it is computed within the node that reads it */
} planner;

/* An elementwise operation takes in those that only it reads, unless that would mean computing them repeatedly. */
static void grow_tree(planner *p, const an_op *op) {
    size_t *size = &p->tree[op->results->id];
    *size = 1;
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        size_t id = arg->value->id;
        an_type type = arg->value->type;
        type.dtype = op->results->type.dtype;
        bool along_axis = an_is_among(arg->name, "scale zero_point");
        if (!p->tree[id] || p->uses[id] != 1 || *size + p->tree[id] > AN_MOST_FUSED || along_axis ||
            !an_type_equal(&type, &op->results->type))
            continue;
        p->absorbed[id] = true;
        *size += p->tree[id];
    }
}

static void list_fused(const planner *p, an_node *node, const an_op *op) {
    for (size_t i = 0; i < op->arg_count; i++)
        if (p->absorbed[op->args[i].value->id]) list_fused(p, node, op->args[i].value->op);
    node->fused[node->fused_count++] = op;
    node->read_count += op->arg_count;
}

static void list_reads(const planner *p, an_node *node) {
    node->read_count = 0;
    for (size_t i = 0; i < node->fused_count; i++) {
        const an_op *op = node->fused[i];
        for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
            if (p->absorbed[arg->value->id] || arg->value->type.dtype == AN_STRING) continue;
            node->reads[node->read_count++] = p->graph->cells[arg->value->id];
            node->sized_at_run_time |=
                an_op_param(op->kind, arg->name)->flags & AN_SIZES && !an_value_is_constant(arg->value);
        }
    }
}

void an_take_constant(an_node *node, const an_cell *cell) {
    size_t i = 0;
    while (i < node->read_count && node->reads[i] != cell) i++;
    if (i < node->read_count) node->reads[i] = node->reads[--node->read_count];
}

static an_code add_node(planner *p, const an_op *op) {
    an_graph *g = p->graph;
    if (an_stops_after(g->pace, AN_OP_WORK)) return ANNEAL_CANCELLED;
    an_node *node = &g->nodes[g->node_count++];
    *node = (an_node){.op = op, .handler = an_handler_for(op)};
    list_fused(p, node, op);
    node->reads = an_graph_alloc(g, node->read_count, sizeof(an_cell *));
    node->dying = an_graph_alloc(g, node->read_count + op->result_count, sizeof(an_cell *));
    node->plan = an_graph_alloc(g, 1, node->handler->plan_size);
    if (!node->reads || !node->dying || !node->plan) return ANNEAL_NO_MEMORY;
    list_reads(p, node);
    if (node->handler->compile) AN_TRY(node->handler->compile(g, node));
    an_release_scratch(g);
    for (size_t i = 0; i < node->read_count; i++) AN_TRY(load(g, node->reads[i]));
    return ANNEAL_OK;
}

static void note_death(an_node *node, an_cell *cell, bool *needed_later) {
    if (!needed_later[cell->value->id] && !an_value_is_constant(cell->value) && !cell->declared.state)
        node->dying[node->dying_count++] = cell;
    needed_later[cell->value->id] = true;
}

static void find_deaths(an_graph *g, bool *needed_later) {
    for (size_t i = 0; i < g->func->output_count; i++) needed_later[g->func->outputs[i]->id] = true;
    for (an_node *node = g->nodes + g->node_count; node != g->nodes;) {
        node--;
        for (size_t i = 0; i < node->op->result_count; i++) note_death(node, an_result(g, node, i), needed_later);
        for (size_t i = 0; i < node->read_count; i++) note_death(node, node->reads[i], needed_later);
    }
}

static an_code add_nodes(planner *p) {
    an_graph *g = p->graph;
    const an_func *func = g->func;
    for (const an_op *op = func->ops; op; op = op->next)
        if (!is_constant_op(op) && an_handler_for(op) == &an_elementwise && !an_stops_after(g->pace, AN_OP_WORK))
            grow_tree(p, op);
    for (const an_op *op = func->ops; op; op = op->next)
        if (!is_constant_op(op) && !(op->result_count && p->absorbed[op->results->id])) AN_TRY(add_node(p, op));
    for (size_t i = 0; i < func->output_count; i++) AN_TRY(load(g, g->cells[func->outputs[i]->id]));
    memset(p->absorbed, 0, func->value_count * sizeof *p->absorbed);
    find_deaths(g, p->absorbed);
    return ANNEAL_OK;
}

an_code an_graph_compile(an_graph *g, const an_func *func) {
    AN_TRY(an_func_clone(func, g->program, &g->func, g->error));
    AN_TRY(an_rewrite(g->func, lower, NULL, g->error));
    AN_TRY(add_cells(g));
    size_t values = g->func->value_count + 1;
    planner p = {g, an_count_uses(g->func), calloc(values, sizeof *p.tree), calloc(values, sizeof *p.absorbed)};
    an_code code = p.uses && p.tree && p.absorbed ? add_nodes(&p) : an_no_memory(g->error);
    free(p.uses);
    free(p.tree);
    free(p.absorbed);
    /* Long constants still point into the caller's program. */
    for (an_op *op = g->func->ops; op; op = op->next)
        if (op->kind == AN_OP_CONST && op->results->type.dtype != AN_STRING) op->data = (an_data){0};
    an_heap_trim(&g->heap);
    an_heap_trim(&g->heap);
    return code;
}
