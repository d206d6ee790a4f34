/* transfer.c: between MIL's element types and the 32 bits that every element has here. */
#include <stdlib.h>

#include "backend/cpu/graph/graph.h"

void an_round_to_bf16(float *x, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, x + i, sizeof bits);
        bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
        bits = (is_nan ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000;
        memcpy(x + i, &bits, sizeof bits);
    }
}

static void widen_bf16(float *to, const char *from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint16_t high;
        memcpy(&high, from + 2 * i, sizeof high);
        memcpy(to + i, &(uint32_t){(uint32_t)high << 16}, sizeof *to);
    }
}

void an_widen(const an_graph *graph, float *to, an_dtype dtype, const void *from, size_t count) {
    if (dtype == AN_FP16)
        for (size_t at = 0, part; (part = an_stretch(graph->pace, at, count)); at += part)
            graph->kernels->tensor->from_half(to + at, (const char *)from + 2 * at, part);
    else if (dtype == AN_BF16)
        for (size_t at = 0, part; (part = an_stretch(graph->pace, at, count)); at += part)
            widen_bf16(to + at, (const char *)from + 2 * at, part);
    else if (an_dtype_bits(dtype) == 32)
        an_copy_bytes(graph->pace, to, from, count * sizeof *to);
    else
        for (size_t i = 0; i < count && !an_stops_at(graph->pace, i); i++)
            memcpy(to + i, &(int32_t){(int32_t)an_element_get(dtype, from, i)}, sizeof *to);
}

void an_shrink(const an_graph *graph, void *to, an_dtype dtype, const float *from, size_t count) {
    size_t size = an_dtype_bits(dtype) / 8;
    size_t skipped = dtype == AN_BF16 ? 2 : 0; /* bf16 is the high bytes, and an integer the low ones */
    for (size_t at = 0, part; (part = an_stretch(graph->pace, at, count)); at += part) {
        if (dtype == AN_FP16)
            graph->kernels->row->to_half((uint16_t *)to + at, from + at, part);
        else
            for (size_t i = at; i < at + part; i++)
                memcpy((char *)to + i * size, (const char *)(from + i) + skipped, size);
    }
}

an_code an_read_constant(an_graph *graph, const an_cell *cell, bool keep, an_view *out) {
    const an_type *type = &cell->declared;
    *out = an_view_of(type);
    size_t count = an_view_count(out);
    out->at = keep ? an_heap_keep(&graph->heap, count * sizeof(float), graph->error) : an_scratch(graph, count);
    if (!out->at) return ANNEAL_NO_MEMORY;
    an_bounds bounds = {graph->pace.watch, graph->heap.limit};
    if (an_dtype_bits(type->dtype) == 32) return an_value_expand(cell->value, bounds, out->at, graph->error);
    void *own;
    AN_TRY(an_value_load(cell->value, bounds, &own, graph->error));
    an_widen(graph, out->at, type->dtype, own, count);
    free(own);
    return an_watch_result(graph->pace.watch, ANNEAL_OK, graph->error);
}
