/* evaluate.c: one pass over the nodes. Types are inferred again only from where a size has changed. */
#include <stdlib.h>

#include "backend/cpu/graph/graph.h"
#include "base/float_mode.h"

/* Lets the type rules read the computed arguments that decide sizes. */
static an_code reveal_sizes(an_graph *g, const an_op *op, bool shown) {
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        if (an_value_is_constant(arg->value) || !(an_op_param(op->kind, arg->name)->flags & AN_SIZES)) continue;
        arg->value->live = shown ? an_laid_out(g, &g->cells[arg->value->id]->view, NULL) : NULL;
        if (shown && !arg->value->live) return ANNEAL_NO_MEMORY;
    }
    return ANNEAL_OK;
}

static an_code infer(an_graph *g, const an_op *op) {
    AN_TRY(an_op_infer(op, g->func->opset, g->inferred, g->error));
    for (size_t i = 0; i < op->result_count; i++) {
        an_cell *cell = g->cells[op->results[i].id];
        if (!an_type_is_fixed(&g->inferred[i]) || !an_type_compatible(&cell->declared, &g->inferred[i]))
            return an_fail(g->error, ANNEAL_INVALID, "it is declared %s, but %s gives %s",
                           an_type_format(&cell->declared).text, an_op_name(op), an_type_format(&g->inferred[i]).text);
        g->reshaped |= !an_type_equal(&cell->value->type, &g->inferred[i]);
        cell->value->type = g->inferred[i];
        cell->view = an_view_of(&g->inferred[i]);
    }
    return ANNEAL_OK;
}

/* The strides of a result follow from its sizes and its operands' strides, so only a new size needs passing on. */
static an_code prepare(an_graph *g, an_node *node) {
    if (node->sized_at_run_time) AN_TRY(an_watch_result(g->pace.watch, reveal_sizes(g, node->op, true), g->error));
    for (size_t i = 0; i < node->fused_count; i++) AN_TRY(infer(g, node->fused[i]));
    node->empty = node->op->result_count > 0;
    for (size_t i = 0; i < node->op->result_count; i++) node->empty &= an_view_count(&an_result(g, node, i)->view) == 0;
    return node->handler->prepare && !node->empty ? node->handler->prepare(g, node) : ANNEAL_OK;
}

static an_code run(an_graph *g, an_node *node) {
    if (g->reshaped || node->sized_at_run_time) AN_TRY(prepare(g, node));
    for (size_t i = 0; (node->empty || !node->handler->finds_memory) && i < node->op->result_count; i++)
        AN_TRY(an_allocate(g, an_result(g, node, i)));
    if (node->empty) return ANNEAL_OK;
    AN_TRY(node->handler->run(g, node));
    for (size_t i = 0; !node->handler->finds_memory && i < node->op->result_count; i++) {
        const an_cell *cell = an_result(g, node, i);
        if (cell->declared.dtype != AN_BF16) continue;
        for (size_t at = 0, part; (part = an_stretch(g->pace, at, an_view_count(&cell->view))); at += part)
            an_round_to_bf16(cell->view.at + at, part);
    }
    return ANNEAL_OK;
}

static an_code run_nodes(an_graph *g) {
    for (an_node *node = g->nodes; node < g->nodes + g->node_count; node++) {
        if (an_look(g->pace.watch)) return ANNEAL_CANCELLED;
        an_code code = run(g, node);
        const an_op *op = node->op;
        if (node->sized_at_run_time) (void)reveal_sizes(g, op, false);
        if (code != ANNEAL_OK) {
            if (op->result_count) an_error_prefix(g->error, "%.80s", op->results->name);
            if (op->place.line) an_error_prefix(g->error, "line %u", op->place.line);
            return code;
        }
        an_release_scratch(g);
        for (size_t i = 0; i < node->dying_count; i++) an_release(g, node->dying[i]);
    }
    return ANNEAL_OK;
}

/* ---- The boundary ---- */

static an_code take_state(an_graph *g, an_cell *cell, const an_state *held) {
    cell->view = an_view_of(&cell->declared);
    if (!held || !held->at) {
        AN_TRY(an_allocate(g, cell));
        an_copy(g, cell->view, an_repeated(&(float){0}, &cell->view));
        return ANNEAL_OK;
    }
    cell->chunk = an_chunk_share(held->chunk);
    cell->view.at = held->at;
    return ANNEAL_OK;
}

static an_code take_inputs(an_graph *g, const an_tensor *inputs, an_state **state) {
    for (size_t i = 0; i < g->func->input_count; i++) {
        an_cell *cell = g->cells[g->func->inputs[i]->id];
        if (cell->declared.state) {
            if (state && !*state && !(*state = calloc(g->func->input_count, sizeof **state)))
                return an_no_memory(g->error);
            AN_TRY(take_state(g, cell, state ? *state + i : NULL));
            continue;
        }
        g->reshaped |= !an_type_equal(&cell->value->type, &inputs[i].type);
        cell->value->type = inputs[i].type;
        cell->view = an_view_of(&inputs[i].type);
        AN_TRY(an_allocate(g, cell));
        an_widen(g, cell->view.at, cell->declared.dtype, inputs[i].data, an_view_count(&cell->view));
        if (an_stops_after(g->pace, an_view_count(&cell->view))) return ANNEAL_CANCELLED;
    }
    return ANNEAL_OK;
}

/* They stay in their cells, or in scratch memory, until the next call. */
static an_code give_outputs(an_graph *g, an_tensor *outputs) {
    for (size_t i = 0; i < g->func->output_count; i++) {
        const an_cell *cell = g->cells[g->func->outputs[i]->id];
        const an_type *type = &cell->value->type;
        const float *dense = an_laid_out(g, &cell->view, NULL);
        void *narrow = dense && an_dtype_bits(type->dtype) < 32
                           ? an_scratch(g, an_ceil_div(an_type_bytes(type), sizeof(float)))
                           : NULL;
        if (!dense || (!narrow && an_dtype_bits(type->dtype) < 32)) return ANNEAL_NO_MEMORY;
        if (narrow) an_shrink(g, narrow, type->dtype, dense, an_view_count(&cell->view));
        outputs[i] = (an_tensor){*type, narrow ? narrow : dense};
    }
    return ANNEAL_OK;
}

static void commit_states(an_graph *g, an_state *state) {
    for (size_t i = 0; state && i < g->func->input_count; i++) {
        an_cell *cell = g->cells[g->func->inputs[i]->id];
        if (!cell->declared.state) continue;
        an_heap_give(&g->heap, state[i].chunk);
        state[i] = (an_state){an_chunk_share(cell->chunk), cell->view.at};
    }
}

static void release_boundary(an_graph *g) {
    an_release_scratch(g);
    for (size_t i = 0; i < g->func->input_count; i++) an_release(g, g->cells[g->func->inputs[i]->id]);
    for (size_t i = 0; i < g->func->output_count; i++) an_release(g, g->cells[g->func->outputs[i]->id]);
}

void an_graph_clear(an_graph *g) {
    an_release_scratch(g);
    for (size_t id = 0; g->cells && id < g->func->value_count; id++)
        if (g->cells[id]) an_release(g, g->cells[id]);
    g->reshaped = true;
}

an_code an_graph_evaluate(an_graph *g, const an_evaluation *evaluation, an_error *error) {
    g->error = error;
    fenv_t callers = an_default_float_mode();
    release_boundary(g);
    an_watch_start(g->pace.watch, evaluation->interrupted, evaluation->user);
    an_code code = take_inputs(g, evaluation->inputs, evaluation->state);
    if (code == ANNEAL_OK) code = run_nodes(g);
    if (code == ANNEAL_OK) code = give_outputs(g, evaluation->outputs);
    fesetenv(&callers);
    if (an_has_stopped(g->pace.watch)) code = an_fail(error, ANNEAL_CANCELLED, "the evaluation was cancelled");
    if (code == ANNEAL_OK && evaluation->deliver) code = evaluation->deliver(evaluation->user, error);
    if (code == ANNEAL_OK)
        commit_states(g, evaluation->state ? *evaluation->state : NULL);
    else
        an_graph_clear(g);
    if (g->reshaped) an_heap_trim(&g->heap);
    g->reshaped = code != ANNEAL_OK;
    return code;
}
