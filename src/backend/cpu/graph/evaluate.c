#include "backend/cpu/graph/evaluate.h"

#include <stdlib.h>

#include "backend/cpu/ops/core/convert.h"
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/core/undo.h"
#include "base/float_mode.h"
#include "ir/check.h"

/* Lets the type rules read the computed arguments that decide sizes. */
static an_code reveal_sizes(an_graph *g, const an_op *op) {
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        if (an_value_is_constant(arg->value) || !(an_op_param(op->kind, arg->name)->flags & AN_SIZES)) continue;
        arg->value->live = an_copy_laid_out(&g->ctx, &an_graph_cell(g, arg->value)->view, NULL);
        if (!arg->value->live) return ANNEAL_NO_MEMORY;
    }
    return an_watch_result(g->ctx.pace.watch, ANNEAL_OK, g->ctx.error);
}

static void hide_sizes(const an_op *op) {
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++)
        if (!an_value_is_constant(arg->value)) arg->value->live = NULL;
}

static void set_type(an_graph *g, an_cell *cell, const an_type *type) {
    if (!an_type_equal(&cell->value->type, type)) g->reshaped = true;
    cell->value->type = *type;
    cell->view = an_view_of(type);
}

static an_code infer(an_graph *g, const an_op *op) {
    AN_TRY(an_op_infer(op, g->func->opset, g->inferred, g->ctx.error));
    for (size_t i = 0; i < op->result_count; i++) {
        an_cell *cell = an_graph_cell(g, &op->results[i]);
        if (!an_type_is_fixed(&g->inferred[i]) || !an_type_compatible(&cell->declared, &g->inferred[i]))
            return an_fail(g->ctx.error, ANNEAL_INVALID, "it is declared %s, but %s gives %s",
                           an_type_format(&cell->declared).text, an_op_name(op), an_type_format(&g->inferred[i]).text);
        set_type(g, cell, &g->inferred[i]);
    }
    return ANNEAL_OK;
}

/* The strides of a result follow from its sizes and its operands' strides, so only a new size needs passing on. */
static an_code run_node(an_graph *g, an_cpu_node *node) {
    if (node->sized_at_run_time) AN_TRY(reveal_sizes(g, node->op));
    if (g->reshaped || node->sized_at_run_time) {
        for (size_t i = 0; i < node->fused_count; i++) AN_TRY(infer(g, node->fused[i]));
        AN_TRY(an_cpu_node_prepare(&g->ctx, node));
    }
    return an_cpu_node_run(&g->ctx, node);
}

static an_code run_nodes(an_graph *g) {
    an_cpu_context *ctx = &g->ctx;
    for (an_cpu_node *node = g->nodes; node < g->nodes + g->node_count; node++) {
        if (an_watch_poll(ctx->pace.watch)) return ANNEAL_CANCELLED;
        const an_op *op = node->op;
        an_code code = run_node(g, node);
        if (node->sized_at_run_time) hide_sizes(op);
        if (code != ANNEAL_OK) {
            if (op->result_count) an_error_prefix(ctx->error, "%.80s", op->results->name);
            if (op->place.line) an_error_prefix(ctx->error, "line %u", op->place.line);
            return code;
        }
        an_context_release_scratch(ctx);
        for (size_t i = 0; i < node->dying_count; i++) an_cell_release(ctx, node->dying[i]);
    }
    return ANNEAL_OK;
}

/* ---- States ---- */

static an_code take_state(an_graph *g, size_t input, an_state **states) {
    if (states && !*states) {
        *states = calloc(g->func->input_count, sizeof **states);
        if (!*states) return an_no_memory(g->ctx.error);
    }
    an_cell *cell = an_graph_cell(g, g->func->inputs[input]);
    const an_state *held = states ? *states + input : NULL;
    cell->view = an_view_of(&cell->declared);
    if (!held || !held->at) {
        AN_TRY(an_cell_allocate(&g->ctx, cell));
        an_copy_view(&g->ctx, cell->view, an_view_repeated(&(float){0}, &cell->view));
        return ANNEAL_OK;
    }
    cell->chunk = an_heap_share(held->chunk);
    cell->view.at = held->at;
    return ANNEAL_OK;
}

static void release_state(an_graph *g, const an_state *held) {
    if (held->chunk) held->chunk->savers--;
    an_heap_give(&g->ctx.heap, held->chunk);
}

static void commit_states(an_graph *g, an_state *states) {
    an_undo_drop(&g->ctx);
    for (size_t i = 0; i < g->func->input_count; i++) {
        const an_cell *cell = an_graph_cell(g, g->func->inputs[i]);
        if (!cell->declared.state) continue;
        release_state(g, &states[i]);
        if (cell->chunk) cell->chunk->savers++;
        states[i] = (an_state){.chunk = an_heap_share(cell->chunk), .at = cell->view.at};
    }
}

void an_graph_free_state(an_graph *g, an_state *states) {
    for (size_t i = 0; i < g->func->input_count; i++) release_state(g, &states[i]);
    free(states);
}

/* ---- Inputs and outputs ---- */

static an_code take_inputs(an_graph *g, const an_tensor *inputs, an_state **states) {
    for (size_t i = 0; i < g->func->input_count; i++) {
        an_cell *cell = an_graph_cell(g, g->func->inputs[i]);
        if (cell->declared.state) {
            AN_TRY(take_state(g, i, states));
            continue;
        }
        set_type(g, cell, &inputs[i].type);
        AN_TRY(an_cell_allocate(&g->ctx, cell));
        size_t count = an_view_count(&cell->view);
        an_convert_widen(&g->ctx, cell->view.at, cell->declared.dtype, inputs[i].data, count);
        if (an_stops_after(g->ctx.pace, count)) return ANNEAL_CANCELLED;
    }
    return ANNEAL_OK;
}

/* They stay in their cells, or in scratch memory, until the next call. */
static an_code give_outputs(an_graph *g, an_tensor *outputs) {
    for (size_t i = 0; i < g->func->output_count; i++) {
        const an_cell *cell = an_graph_cell(g, g->func->outputs[i]);
        const an_type *type = &cell->value->type;
        const float *dense = an_copy_laid_out(&g->ctx, &cell->view, NULL);
        if (!dense) return ANNEAL_NO_MEMORY;
        outputs[i] = (an_tensor){*type, dense};
        if (an_dtype_bits(type->dtype) >= 32) continue;
        void *narrow = an_context_scratch_bytes(&g->ctx, an_type_bytes(type));
        if (!narrow) return ANNEAL_NO_MEMORY;
        an_convert_narrow(&g->ctx, narrow, type->dtype, dense, an_view_count(&cell->view));
        outputs[i].data = narrow;
    }
    return ANNEAL_OK;
}

/* Lets go of what the last evaluation left for its caller to read. */
static void release_ports(an_graph *g) {
    an_context_release_scratch(&g->ctx);
    for (size_t i = 0; i < g->func->input_count; i++) an_cell_release(&g->ctx, an_graph_cell(g, g->func->inputs[i]));
    for (size_t i = 0; i < g->func->output_count; i++) an_cell_release(&g->ctx, an_graph_cell(g, g->func->outputs[i]));
}

void an_graph_clear(an_graph *g) {
    an_cpu_context *ctx = &g->ctx;
    g->reshaped = true;
    an_context_release_scratch(ctx);
    if (!ctx->cells) return;
    for (size_t id = 0; id < g->func->value_count; id++)
        if (ctx->cells[id]) an_cell_release(ctx, ctx->cells[id]);
}

an_code an_graph_evaluate(an_graph *g, const an_evaluation *evaluation, an_error *error) {
    an_cpu_context *ctx = &g->ctx;
    ctx->error = error;
    fenv_t callers = an_default_float_mode();
    release_ports(g);
    an_watch_start(ctx->pace.watch, evaluation->interrupted, evaluation->user);
    an_code code = take_inputs(g, evaluation->inputs, evaluation->state);
    if (code == ANNEAL_OK) code = run_nodes(g);
    if (code == ANNEAL_OK) code = give_outputs(g, evaluation->outputs);
    fesetenv(&callers);
    if (an_has_stopped(ctx->pace.watch)) code = an_fail(error, ANNEAL_CANCELLED, "the evaluation was cancelled");
    if (code == ANNEAL_OK && evaluation->deliver) code = evaluation->deliver(evaluation->user, error);
    if (code != ANNEAL_OK) {
        an_undo_play_back(ctx);
        an_graph_clear(g);
    } else if (evaluation->state && *evaluation->state) {
        commit_states(g, *evaluation->state);
    }
    if (g->reshaped) an_heap_trim(&ctx->heap);
    g->reshaped = code != ANNEAL_OK;
    return code;
}
