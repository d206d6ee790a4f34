#include "backend/cpu/ops/core/cell.h"

#include <stdlib.h>

#include "backend/cpu/ops/core/convert.h"
#include "backend/cpu/ops/core/copy.h"
#include "base/assert.h"
#include "ir/expand.h"

an_cell *an_cell_of(const an_cpu_context *ctx, const an_op *op, const char *name) {
    const an_value *value = an_op_arg(op, name);
    return value ? ctx->cells[value->id] : NULL;
}

an_code an_cell_allocate(an_cpu_context *ctx, an_cell *cell) {
    AN_ASSERT(!cell->chunk);
    cell->chunk = an_heap_take(&ctx->heap, an_view_count(&cell->view) * sizeof(float), ctx->error);
    if (!cell->chunk) return ANNEAL_NO_MEMORY;
    cell->view.at = cell->chunk->data;
    return ANNEAL_OK;
}

void an_cell_share(an_cell *cell, const an_cell *source, ptrdiff_t offset) {
    AN_ASSERT(!cell->chunk);
    cell->chunk = an_heap_share(source->chunk);
    cell->view.at = source->view.at + offset;
}

void an_cell_release(an_cpu_context *ctx, an_cell *cell) {
    an_heap_give(&ctx->heap, cell->chunk);
    cell->chunk = NULL;
}

an_code an_cell_dense_arg(an_cpu_context *ctx, const an_op *op, const char *name, const float **out) {
    const an_cell *cell = an_cell_of(ctx, op, name);
    *out = cell ? an_copy_laid_out(ctx, &cell->view, NULL) : NULL;
    return *out || !cell ? ANNEAL_OK : ANNEAL_NO_MEMORY;
}

an_code an_cell_read_constant(an_cpu_context *ctx, const an_cell *cell, bool keep, an_view *out) {
    const an_type *type = &cell->declared;
    *out = an_view_of(type);
    size_t count = an_view_count(out);
    out->at = keep ? an_heap_keep(&ctx->heap, count * sizeof(float), ctx->error) : an_context_scratch(ctx, count);
    if (!out->at) return ANNEAL_NO_MEMORY;
    an_bounds bounds = an_context_bounds(ctx);
    if (an_dtype_bits(type->dtype) == 32) return an_value_expand(cell->value, bounds, out->at, ctx->error);
    void *own;
    AN_TRY(an_value_load(cell->value, bounds, &own, ctx->error));
    an_convert_widen(ctx, out->at, type->dtype, own, count);
    free(own);
    return an_watch_result(ctx->pace.watch, ANNEAL_OK, ctx->error);
}
