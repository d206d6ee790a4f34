/* transfer.c: between MIL's element types and the 32 bits that every element has here. */
#include <stdlib.h>

#include "backend/cpu/graph/graph.h"

void an_widen(const an_graph *graph, float *to, an_dtype dtype, const void *from, size_t count) {
    if (dtype == AN_FP16)
        graph->kernels->tensor->from_half(to, from, count);
    else if (an_dtype_bits(dtype) == 32 && count)
        memcpy(to, from, count * sizeof *to);
    else
        for (size_t i = 0; i < count; i++)
            memcpy(to + i, &(int32_t){(int32_t)an_element_get(dtype, from, i)}, sizeof *to);
}

void an_shrink(const an_graph *graph, void *to, an_dtype dtype, const float *from, size_t count) {
    size_t size = an_dtype_bits(dtype) / 8;
    if (dtype == AN_FP16)
        graph->kernels->row->to_half(to, from, count);
    else
        for (size_t i = 0; i < count; i++) memcpy((char *)to + i * size, from + i, size); /* the low bytes */
}

an_code an_read_constant(an_graph *graph, const an_cell *cell, bool keep, an_view *out) {
    const an_type *type = &cell->declared;
    *out = an_view_of(type);
    size_t count = an_view_count(out);
    out->at = keep ? an_heap_keep(&graph->heap, count * sizeof(float), graph->error) : an_scratch(graph, count);
    if (!out->at) return ANNEAL_NO_MEMORY;
    if (an_dtype_bits(type->dtype) == 32) return an_value_expand(cell->value, out->at, graph->error);
    void *own;
    AN_TRY(an_value_load(cell->value, &own, graph->error));
    an_widen(graph, out->at, type->dtype, own, count);
    free(own);
    return ANNEAL_OK;
}
