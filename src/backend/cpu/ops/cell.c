/* cell.c: tensors and their memory. */
#include "backend/cpu/graph/graph.h"

an_cell *an_cell_of(const an_graph *graph, const an_op *op, const char *name) {
    const an_value *value = an_op_arg(op, name);
    return value ? graph->cells[value->id] : NULL;
}

an_view an_view_of(const an_type *type) {
    an_view view = {.rank = type->rank};
    memcpy(view.dims, type->dims, (size_t)type->rank * sizeof *view.dims);
    an_view_lay_out(&view, NULL);
    return view;
}

an_view an_repeated(const void *element, const an_view *like) {
    return an_view_broadcast(&(an_view){.at = (float *)element}, like);
}

an_code an_allocate(an_graph *graph, an_cell *cell) {
    cell->chunk = an_heap_take(&graph->heap, an_view_count(&cell->view) * sizeof(float), graph->error);
    if (!cell->chunk) return ANNEAL_NO_MEMORY;
    cell->view.at = cell->chunk->data;
    return ANNEAL_OK;
}

void an_share(an_cell *cell, const an_cell *source, ptrdiff_t offset) {
    cell->chunk = an_chunk_share(source->chunk);
    cell->view.at = source->view.at + offset;
}

void an_release(an_graph *graph, an_cell *cell) {
    an_heap_give(&graph->heap, cell->chunk);
    cell->chunk = NULL;
}

void *an_graph_alloc(an_graph *graph, size_t count, size_t size) {
    void *memory = count < SIZE_MAX / 2 / an_max(size, 1) ? an_arena_alloc(&graph->program->arena, count * size) : NULL;
    if (!memory) (void)an_no_memory(graph->error);
    return memory;
}

float *an_scratch(an_graph *graph, size_t count) {
    an_chunk *chunk = an_heap_take(&graph->heap, an_min(count, SIZE_MAX / 8) * sizeof(float), graph->error);
    if (!chunk) return NULL;
    chunk->next = graph->scratch;
    graph->scratch = chunk;
    return chunk->data;
}

void an_release_scratch(an_graph *graph) {
    for (an_chunk *chunk; (chunk = graph->scratch);) {
        graph->scratch = chunk->next;
        an_heap_give(&graph->heap, chunk);
    }
}

const float *an_laid_out(an_graph *graph, const an_view *view, const int *order) {
    if (an_view_is_laid_out(view, order)) return view->at;
    an_view dense = *view;
    an_view_lay_out(&dense, order);
    dense.at = an_scratch(graph, an_view_count(view));
    if (dense.at) an_copy(graph, dense, *view);
    return dense.at;
}

an_code an_dense_arg(an_graph *graph, const an_op *op, const char *name, const float **out) {
    const an_cell *cell = an_cell_of(graph, op, name);
    *out = cell ? an_laid_out(graph, &cell->view, NULL) : NULL;
    return *out || !cell ? ANNEAL_OK : ANNEAL_NO_MEMORY;
}

static __attribute__((noinline)) void map_in_stretches(const an_graph *graph, an_pace pace, an_map_op op, float *out,
                                                       const float *a, const float *b, size_t count) {
    for (size_t at = 0, part; (part = an_stretch(pace, at, count)); at += part)
        an_map(graph, pace, op, out + at, a ? a + at : NULL, b ? b + at : NULL, part);
}

void an_map(const an_graph *graph, an_pace pace, an_map_op op, float *out, const float *a, const float *b,
            size_t count) {
    if (count > AN_STRETCH)
        map_in_stretches(graph, pace, op, out, a, b, count);
    else
        graph->kernels->tensor->map(op, out, (an_map_input[3]){{a, false}, {b, false}}, count, false);
}

void an_narrow(const an_graph *graph, const an_cell *cell) {
    an_dtype dtype = cell->declared.dtype;
    if (dtype != AN_FP16 && !an_dtype_is_short(dtype)) return;
    int32_t least = (int32_t)an_dtype_least(dtype), mask = (1 << an_dtype_bits(dtype)) - 1;
    size_t count = an_view_count(&cell->view);
    for (size_t at = 0, part; (part = an_stretch(graph->pace, at, count)); at += part) {
        an_map_input operands[3] = {{cell->view.at + at, false}, {&least, true}, {&mask, true}};
        graph->kernels->tensor->map(dtype == AN_FP16 ? AN_MAP_COPY : AN_MAP_INT_WRAP, cell->view.at + at, operands,
                                    part, dtype == AN_FP16);
    }
}
