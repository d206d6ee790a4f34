#include "backend/cpu/ops/core/node.h"

#include "backend/cpu/ops/core/convert.h"
#include "base/assert.h"

void an_cpu_node_take_constant(an_cpu_node *node, const an_cell *cell) {
    AN_ASSERT(an_value_is_constant(cell->value));
    for (size_t i = 0; i < node->read_count; i++) {
        if (node->reads[i] != cell) continue;
        node->read_count--;
        node->reads[i] = node->reads[node->read_count];
        return;
    }
}

bool an_cpu_node_reads_last(const an_cpu_node *node, const an_cell *cell) {
    for (size_t i = 0; i < node->dying_count; i++)
        if (node->dying[i] == cell) return true;
    return false;
}

an_code an_cpu_node_prepare(an_cpu_context *ctx, an_cpu_node *node) {
    node->empty = node->op->result_count > 0;
    for (size_t i = 0; i < node->op->result_count; i++)
        if (an_view_count(&node->results[i].view)) node->empty = false;
    return node->impl->prepare && !node->empty ? node->impl->prepare(ctx, node) : ANNEAL_OK;
}

static void round_results(const an_cpu_context *ctx, const an_cpu_node *node) {
    for (size_t i = 0; i < node->op->result_count; i++) {
        const an_cell *cell = &node->results[i];
        if (an_cell_is_half(cell) && node->impl->rounding == AN_ROUNDS_FP16_ITSELF) continue;
        an_convert_round(ctx, cell->view.at, cell->declared.dtype, an_view_count(&cell->view));
    }
}

an_code an_cpu_node_run(an_cpu_context *ctx, an_cpu_node *node) {
    const an_cpu_op *impl = node->impl;
    /* Rounding in place is safe only in memory that is dense and the result's own. */
    AN_ASSERT(!impl->allocates || impl->rounding == AN_ROUNDS_NOTHING);
    if (node->empty || !impl->allocates)
        for (size_t i = 0; i < node->op->result_count; i++) AN_TRY(an_cell_allocate(ctx, &node->results[i]));
    if (node->empty) return ANNEAL_OK;
    AN_TRY(impl->run(ctx, node));
    if (impl->rounding != AN_ROUNDS_NOTHING) round_results(ctx, node);
    return ANNEAL_OK;
}
