/* cell.h: a value at run time: where its elements lie, and who else holds that memory. */
#pragma once

#include "backend/cpu/ops/core/context.h"
#include "backend/cpu/ops/core/view.h"
#include "ir/ir.h"

/* The ways in which nodes pack a constant. */
typedef struct {
    enum {
        AN_PACKED_NOT,
        AN_PACKED_MATRIX,
        AN_PACKED_CODES,
        AN_PACKED_FACTOR,
        AN_PACKED_CONV,
        AN_PACKED_CONV_TRANSPOSE,
        AN_PACKED_WINOGRAD,
    } form;
    int64_t detail; /* a matrix's axis of k, or a convolution's groups */
} an_cell_packing;

typedef struct an_cell {
    an_value *value; /* its type has the present sizes */
    an_type declared;
    an_view view;
    an_heap_chunk *chunk; /* NULL for a constant */
    /* A constant as some node has packed it, for others that would pack it alike. */
    const void *packed;
    an_cell_packing packing;
} an_cell;

/* NULL if the argument is absent. */
an_cell *an_cell_of(const an_cpu_context *ctx, const an_op *op, const char *name);
static inline bool an_cell_is_half(const an_cell *cell) { return cell->declared.dtype == AN_FP16; }
static inline bool an_cell_is_float(const an_cell *cell) { return an_dtype_is_float(cell->declared.dtype); }

static inline bool an_cell_is_packed(const an_cell *cell, an_cell_packing packing) {
    return cell->packing.form == packing.form && cell->packing.detail == packing.detail;
}

an_code an_cell_allocate(an_cpu_context *ctx, an_cell *cell);
/* Gives the cell the source's memory, from `offset` elements on. */
void an_cell_share(an_cell *cell, const an_cell *source, ptrdiff_t offset);
void an_cell_release(an_cpu_context *ctx, an_cell *cell);

/* An argument's elements in row-major order. An absent one gives NULL, which is no failure. */
an_code an_cell_dense_arg(an_cpu_context *ctx, const an_op *op, const char *name, const float **out);
/* A constant's elements, in scratch memory or, with `keep`, for good. */
an_code an_cell_read_constant(an_cpu_context *ctx, const an_cell *cell, bool keep, an_view *out);
