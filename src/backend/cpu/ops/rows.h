/* rows.h: what the operations along some axes share. Those axes are put last, so each result comes from one row. */
#pragma once

#include "backend/cpu/ops/core/node.h"
#include "backend/cpu/ops/core/parallel.h"

typedef struct {
    int order[AN_MAX_RANK]; /* of the axes of x, with the chosen ones last */
    size_t count, length;
    bool floats; /* or int32 */
    /* While it runs */
    const float *x;
    float *out;
} an_rows;

/* Chooses the axes that the operation's arguments name. */
an_code an_rows_prepare(an_cpu_context *ctx, const an_cpu_node *node, an_rows *rows);
/* For results that keep those axes: gives them the same order. */
void an_rows_lay_out_results(const an_rows *rows, an_cpu_node *node);
/* Sets `x` and `out`, and runs `work` on the node's plan over ranges of rows. */
an_code an_rows_run(an_cpu_context *ctx, const an_cpu_node *node, an_rows *rows, an_parallel_fn work);

static inline double an_rows_element(const an_rows *rows, const float *x, size_t i) {
    return rows->floats ? (double)x[i] : ((const int32_t *)(const void *)x)[i];
}
/* The sum of one row's elements, or of their squares. */
double an_rows_sum(const an_rows *rows, an_pace pace, const float *x, bool squares);
