#include "backend/cpu/ops/view.h"

#include <stdlib.h>

size_t an_view_count(const an_view *view) {
    size_t count = 1;
    for (int i = 0; i < view->rank; i++) count *= (size_t)view->dims[i];
    return count;
}

void an_view_lay_out(an_view *view, const int *order) {
    int64_t stride = 1;
    for (int i = view->rank; i-- > 0;) {
        int axis = order ? order[i] : i;
        view->strides[axis] = stride;
        stride *= view->dims[axis];
    }
}

bool an_view_is_laid_out(const an_view *view, const int *order) {
    int64_t stride = 1;
    for (int i = view->rank; i-- > 0;) {
        int axis = order ? order[i] : i;
        if (view->dims[axis] != 1 && view->strides[axis] != stride) return false;
        stride *= view->dims[axis];
    }
    return true;
}

void an_view_order(const an_view *view, int order[AN_VIEW_RANK]) {
    for (int i = 0; i < view->rank; i++) {
        int at = i;
        for (; at && llabs(view->strides[order[at - 1]]) < llabs(view->strides[i]); at--) order[at] = order[at - 1];
        order[at] = i;
    }
}

an_view an_view_part(an_view view, int axis, int64_t start, int64_t count) {
    view.dims[axis] = count;
    if (an_view_count(&view)) view.at += start * view.strides[axis];
    return view;
}

an_view an_view_split(an_view view, int axis, int64_t outer) {
    for (int i = view.rank++; i > axis; i--) {
        view.dims[i] = view.dims[i - 1];
        view.strides[i] = view.strides[i - 1];
    }
    view.dims[axis] = outer;
    view.dims[axis + 1] /= outer;
    view.strides[axis] *= view.dims[axis + 1];
    return view;
}

an_view an_view_broadcast(const an_view *view, const an_view *like) {
    an_view wide = *like;
    wide.at = view->at;
    for (int i = 0, own = view->rank - like->rank; i < like->rank; i++, own++)
        wide.strides[i] = own >= 0 && view->dims[own] != 1 ? view->strides[own] : 0;
    return wide;
}

/* ---- Loops ---- */

void an_nest_add(an_nest *nest, int64_t count, int64_t first, int64_t second, int64_t third) {
    if (count == 1) return;
    int64_t strides[AN_NEST_TENSORS] = {first, second, third};
    bool carries_on = nest->depth > 0;
    for (int t = 0; carries_on && t < AN_NEST_TENSORS; t++)
        carries_on = nest->strides[nest->depth - 1][t] == count * strides[t];
    if (!carries_on) nest->counts[nest->depth++] = 1;
    nest->counts[nest->depth - 1] *= count;
    memcpy(nest->strides[nest->depth - 1], strides, sizeof strides);
}

size_t an_nest_count(const an_nest *nest) {
    size_t count = 1;
    for (int i = 0; i < nest->depth; i++) count *= (size_t)nest->counts[i];
    return count;
}

an_cursor an_nest_seek(const an_nest *nest, size_t index) {
    an_cursor cursor = {0};
    for (int i = nest->depth; index && i-- > 0; index /= (size_t)nest->counts[i]) {
        cursor.positions[i] = (int64_t)(index % (size_t)nest->counts[i]);
        for (int t = 0; t < AN_NEST_TENSORS; t++) cursor.offsets[t] += cursor.positions[i] * nest->strides[i][t];
    }
    return cursor;
}

void an_nest_gather(const an_tensor_kernels *kernels, const an_nest *nest, const float *from, size_t index,
                    size_t count, float *to) {
    int inner = nest->depth - 1;
    size_t width = (size_t)nest->counts[inner];
    for (size_t done = 0, rows, columns; done < count; done += rows * columns) {
        an_cursor at = an_nest_seek(nest, index + done);
        columns = an_min(width - (size_t)at.positions[inner], count - done);
        rows = columns < width || !inner
                   ? 1
                   : an_min((count - done) / width, (size_t)(nest->counts[inner - 1] - at.positions[inner - 1]));
        kernels->copy(to + done, (ptrdiff_t)width, from + at.offsets[0], inner ? nest->strides[inner - 1][0] : 0,
                      nest->strides[inner][0], rows, columns);
    }
}

/* ---- Threads ---- */

typedef struct {
    an_range_fn work;
    void *context;
    an_watch *watch;
    size_t count, parts, part_cost;
} division;

static void run_part(void *context, size_t part, int thread) {
    const division *d = context;
    size_t each = d->count / d->parts, rest = d->count % d->parts;
    an_pace pace = {d->watch, thread};
    d->work(d->context, part * each + an_min(part, rest), (part + 1) * each + an_min(part + 1, rest), pace);
    (void)an_stops_after(pace, d->part_cost);
}

void an_in_parallel(an_pool *pool, size_t count, size_t cost, an_range_fn work, void *context) {
    /* Less than this is done before another thread has fetched it. */
    enum { LEAST_PART = 8192, PARTS_A_THREAD = 8 };
    cost = an_min(an_max(cost, 1), AN_WORK_A_LOOK);
    size_t threads = (size_t)an_pool_size(pool), worth = count / an_ceil_div(LEAST_PART, cost);
    size_t parts = threads == 1 ? 1 : an_min(worth, threads * PARTS_A_THREAD);
    if (parts > threads) parts -= parts % threads;
    size_t short_parts = an_ceil_div(count * cost, AN_WORK_A_LOOK);
    if (short_parts > an_max(parts, 1)) parts = an_min(an_round_up(short_parts, threads), count);
    an_pace pace = {an_pool_watch(pool), 0};
    if (parts > 1)
        an_pool_run(pool, parts, run_part, &(division){work, context, pace.watch, count, parts, count * cost / parts});
    else if (count && !an_stops_after(pace, count * cost))
        work(context, 0, count, pace);
}

/* ---- Copying ---- */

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
    an_cursor plane = an_nest_seek(&c->planes, band / c->bands);
    for (size_t first = band % c->bands, taken; band < end;
         band += taken, first = 0, an_nest_step(&c->planes, &plane)) {
        taken = an_min(c->bands - first, end - band);
        ptrdiff_t row = (ptrdiff_t)first * BAND;
        float *to = c->to + plane.offsets[TO] + row * c->row_strides[TO];
        const float *from = c->from + plane.offsets[FROM] + row * c->row_strides[FROM];
        size_t rows = an_min(taken * BAND, c->rows - (size_t)row);
        for (size_t at = 0; at < c->columns; at += AN_STRETCH) {
            if (at && an_stops_after(pace, rows * AN_STRETCH)) return;
            c->kernels->copy(to + at, c->row_strides[TO], from + (ptrdiff_t)at * c->column_strides[FROM],
                             c->row_strides[FROM], c->column_strides[FROM], rows, an_min(c->columns - at, AN_STRETCH));
        }
    }
}

static size_t take_loop(an_nest *nest, int loop, int64_t strides[AN_NEST_TENSORS]) {
    size_t count = (size_t)nest->counts[loop];
    memcpy(strides, nest->strides[loop], sizeof nest->strides[loop]);
    for (nest->depth--; loop < nest->depth; loop++) {
        nest->counts[loop] = nest->counts[loop + 1];
        memcpy(nest->strides[loop], nest->strides[loop + 1], sizeof nest->strides[loop]);
    }
    return count;
}

void an_view_copy(const an_tensor_kernels *kernels, an_pool *pool, const an_view *to, const an_view *from) {
    if (!an_view_count(to)) return;
    copier c = {.kernels = kernels, .to = to->at, .from = from->at, .rows = 1, .columns = 1};
    an_nest *nest = &c.planes;
    int order[AN_VIEW_RANK];
    an_view_order(to, order);
    for (int i = 0; i < to->rank; i++)
        an_nest_add(nest, to->dims[order[i]], to->strides[order[i]], from->strides[order[i]], 0);
    if (nest->depth && nest->strides[nest->depth - 1][TO] == 1)
        c.columns = take_loop(nest, nest->depth - 1, c.column_strides);
    int rows = nest->depth - 1;
    for (int i = 0; c.column_strides[FROM] > 1 && i < nest->depth; i++)
        if (nest->strides[i][FROM] == 1) rows = i;
    if (rows >= 0) c.rows = take_loop(nest, rows, c.row_strides);
    c.bands = an_max(an_ceil_div(c.rows, BAND), 1);
    an_in_parallel(pool, an_nest_count(nest) * c.bands, an_min(c.rows, BAND) * c.columns, copy_bands, &c);
}
