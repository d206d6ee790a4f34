#include "backend/cpu/ops/factor.h"

#include "backend/cpu/ops/core/convert.h"

void an_factor_copy_panel(const an_tensor_kernels *kernels, an_pace pace, float *to, const an_factor *factor,
                          const float *matrix, size_t panel) {
    size_t width = kernels->width, columns = an_min(width, factor->n - panel * width);
    const size_t most_rows = AN_WATCH_INTERVAL / AN_WIDEST;
    for (size_t k = 0; k < factor->k; k += most_rows) {
        size_t rows = an_min(factor->k - k, most_rows);
        if (an_stops_after(pace, rows * width)) return;
        if (columns < width) memset(to + k * width, 0, rows * width * sizeof *to);
        kernels->copy(to + k * width, (ptrdiff_t)width,
                      matrix + (ptrdiff_t)(panel * width) * factor->n_stride + (ptrdiff_t)k * factor->k_stride,
                      factor->k_stride, factor->n_stride, rows, columns);
    }
}

an_code an_factor_pack(an_cpu_context *ctx, an_factor *factor, size_t count, bool keep) {
    size_t panels = an_factor_panels(ctx, factor), each = factor->k * ctx->kernels->tensor->width,
           total = count * panels * each;
    float *floats = an_context_scratch(ctx, total);
    if (!floats) return ANNEAL_NO_MEMORY;
    for (size_t i = 0; i < count * panels && !an_stops_after(ctx->pace, 1); i++)
        an_factor_copy_panel(ctx->kernels->tensor, ctx->pace, floats + i * each, factor,
                             factor->loose + (ptrdiff_t)(i / panels) * factor->next, i % panels);
    if (an_has_stopped(ctx->pace.watch)) return ANNEAL_CANCELLED;
    *factor = (an_factor){.k = factor->k,
                          .n = factor->n,
                          .next = 1,
                          .panels = (const uint8_t *)floats,
                          .half = keep && an_convert_fits_half(ctx, floats, total)};
    if (!keep) return ANNEAL_OK;
    void *kept = an_heap_keep(&ctx->heap, total * (factor->half ? 2 : 4), ctx->error);
    if (!kept) return ANNEAL_NO_MEMORY;
    if (factor->half)
        an_convert_narrow(ctx, kept, AN_FP16, floats, total);
    else
        an_copy_bytes(ctx->pace, kept, floats, total * sizeof *floats);
    factor->panels = kept;
    return ANNEAL_OK;
}

an_code an_factor_pack_arg(an_cpu_context *ctx, an_cpu_node *node, const char *name, an_cell_packing packing,
                           an_factor_arrange_fn arrange, const an_factor **out) {
    an_cell *cell = an_cell_of(ctx, node->op, name);
    *out = NULL;
    if (!an_value_is_constant(cell->value) || !an_cell_is_float(cell)) return ANNEAL_OK;
    if (!an_cell_is_packed(cell, packing)) {
        an_factor *factor = an_context_alloc(ctx, 1, sizeof *factor);
        if (!factor) return ANNEAL_NO_MEMORY;
        an_view elements;
        size_t count = 1;
        AN_TRY(an_cell_read_constant(ctx, cell, false, &elements));
        AN_TRY(arrange(ctx, node, &elements, factor, &count));
        AN_TRY(an_factor_pack(ctx, factor, count, true));
        cell->packed = factor;
        cell->packing = packing;
    }
    an_cpu_node_take_constant(node, cell);
    *out = cell->packed;
    return ANNEAL_OK;
}
