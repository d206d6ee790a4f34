#include "backend/cpu/ops/core/copy.h"

#include "backend/cpu/ops/core/nest.h"
#include "backend/cpu/ops/core/parallel.h"

/* Planes of rows and columns. Threads divide bands of rows, each of which can be transposed in registers. */
enum { TO, FROM, BAND = 16 };
typedef struct {
    const an_tensor_kernels *kernels;
    float *to;
    const float *from;
    an_nest planes;
    size_t rows, columns, bands;
    int64_t row_strides[AN_NEST_TENSORS], column_strides[AN_NEST_TENSORS];
} copier;

static void copy_bands(void *context, size_t band, size_t end, an_pace pace) {
    const copier *c = context;
    an_nest_cursor plane = an_nest_seek(&c->planes, band / c->bands);
    size_t first = band % c->bands;
    while (band < end) {
        size_t taken = an_min(c->bands - first, end - band);
        ptrdiff_t row = (ptrdiff_t)first * BAND;
        float *to = c->to + plane.offsets[TO] + row * c->row_strides[TO];
        const float *from = c->from + plane.offsets[FROM] + row * c->row_strides[FROM];
        size_t rows = an_min(taken * BAND, c->rows - (size_t)row);
        for (size_t at = 0; at < c->columns; at += AN_STRETCH) {
            if (at && an_stops_after(pace, rows * AN_STRETCH)) return;
            c->kernels->copy(to + at, c->row_strides[TO], from + (ptrdiff_t)at * c->column_strides[FROM],
                             c->row_strides[FROM], c->column_strides[FROM], rows, an_min(c->columns - at, AN_STRETCH));
        }
        band += taken;
        first = 0;
        an_nest_step(&c->planes, &plane);
    }
}

/* Removes a loop from the nest, and gives its count and strides. */
static size_t take_loop(an_nest *nest, int loop, int64_t strides[AN_NEST_TENSORS]) {
    size_t count = (size_t)nest->counts[loop];
    memcpy(strides, nest->strides[loop], sizeof nest->strides[loop]);
    nest->depth--;
    for (; loop < nest->depth; loop++) {
        nest->counts[loop] = nest->counts[loop + 1];
        memcpy(nest->strides[loop], nest->strides[loop + 1], sizeof nest->strides[loop]);
    }
    return count;
}

void an_copy_view(const an_cpu_context *ctx, an_view to, an_view from) {
    if (!an_view_count(&to)) return;
    copier c = {.kernels = ctx->kernels->tensor, .to = to.at, .from = from.at, .rows = 1, .columns = 1};
    an_nest *nest = &c.planes;
    int order[AN_VIEW_RANK];
    an_view_order(&to, order);
    for (int i = 0; i < to.rank; i++)
        an_nest_add(nest, to.dims[order[i]], to.strides[order[i]], from.strides[order[i]], 0);
    if (nest->depth && nest->strides[nest->depth - 1][TO] == 1)
        c.columns = take_loop(nest, nest->depth - 1, c.column_strides);
    int rows = nest->depth - 1;
    if (c.column_strides[FROM] > 1) {
        /* The copy transposes, which is fastest if the rows are neighbours in the source. */
        for (int i = 0; i < nest->depth; i++)
            if (nest->strides[i][FROM] == 1) rows = i;
    }
    if (rows >= 0) c.rows = take_loop(nest, rows, c.row_strides);
    c.bands = an_max(an_ceil_div(c.rows, BAND), 1);
    an_parallel_for(ctx->pool, an_nest_count(nest) * c.bands, an_min(c.rows, BAND) * c.columns, copy_bands, &c);
}

const float *an_copy_laid_out(an_cpu_context *ctx, const an_view *view, const int *order) {
    if (an_view_is_laid_out(view, order)) return view->at;
    an_view dense = *view;
    an_view_lay_out(&dense, order);
    dense.at = an_context_scratch(ctx, an_view_count(view));
    if (dense.at) an_copy_view(ctx, dense, *view);
    return dense.at;
}

an_view an_copy_fill_border(const an_cpu_context *ctx, an_view whole, const int64_t *before, const an_view *inner,
                            const void *element) {
    for (int i = 0; i < whole.rank; i++) {
        if (inner->dims[i] == whole.dims[i]) continue;
        int64_t end = before[i] + inner->dims[i];
        an_view first = an_view_part(whole, i, 0, before[i]), last = an_view_part(whole, i, end, whole.dims[i] - end);
        an_copy_view(ctx, first, an_view_repeated(element, &first));
        an_copy_view(ctx, last, an_view_repeated(element, &last));
        whole = an_view_part(whole, i, before[i], inner->dims[i]);
    }
    return whole;
}
