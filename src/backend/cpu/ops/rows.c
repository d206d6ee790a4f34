/* rows.c: operations along some axes. Those axes are put last, so that each result comes from one row in memory. */
#include "backend/cpu/graph/graph.h"

typedef struct {
    const an_graph *graph;
    an_op_kind kind;
    int order[AN_MAX_RANK];
    size_t rows, length, kept; /* topk keeps a part of each row */
    size_t channels;
    bool floats, round, backwards, exclusive;
    float epsilon;
    /* While it runs */
    const float *x, *gamma, *beta;
    float *out, *indices;
    uint64_t *keys; /* a row's worth for each thread */
} rows;

static an_code choose_axes(const an_op *op, int rank, bool *chosen, an_error *error) {
    if (an_op_param(op->kind, "axes")) return an_axes_of(op, rank, chosen, error);
    int axis = -1;
    if (an_op_param(op->kind, "axis"))
        AN_TRY(an_axis_of(op, "axis", op->kind == AN_OP_CUMSUM ? 0 : -1, rank, &axis, error));
    for (int i = 0; i < rank; i++) chosen[i] = axis >= 0 ? i == axis : i >= (op->kind == AN_OP_L2_NORM ? rank - 3 : 2);
    return ANNEAL_OK;
}

static an_code prepare(an_graph *g, an_node *node) {
    const an_op *op = node->op;
    const an_cell *x = an_cell_of(g, op, "x");
    rows *r = node->plan;
    *r = (rows){.graph = g, .kind = op->kind, .rows = 1, .length = 1, .floats = an_is_float(x), .round = an_is_half(x)};
    bool chosen[AN_MAX_RANK];
    AN_TRY(choose_axes(op, x->view.rank, chosen, g->error));
    for (int last = 0, placed = 0; last < 2; last++)
        for (int i = 0; i < x->view.rank; i++) {
            if (chosen[i] != last) continue;
            r->order[placed++] = i;
            *(last ? &r->length : &r->rows) *= (size_t)x->view.dims[i];
        }
    for (size_t i = 0; node->handler != &an_reducing && i < op->result_count; i++)
        an_view_lay_out(&an_result(g, node, i)->view, r->order);
    r->kept = an_view_count(&an_result(g, node, 0)->view) / r->rows;
    r->channels = (size_t)x->view.dims[1];
    r->epsilon = (float)an_arg_number(op, "epsilon", op->kind == AN_OP_L2_NORM ? 1e-6 : 1e-5);
    r->backwards = an_arg_number(op, op->kind == AN_OP_TOPK ? "ascending" : "reverse", 0);
    r->exclusive = an_arg_number(op, "exclusive", 0);
    return ANNEAL_OK;
}

static an_code run_rows(an_graph *g, an_node *node, an_range_fn work) {
    rows *r = node->plan;
    r->out = an_result(g, node, 0)->view.at;
    r->x = an_laid_out(g, &an_cell_of(g, node->op, "x")->view, r->order);
    if (!r->x) return ANNEAL_NO_MEMORY;
    an_in_parallel(g->pool, r->rows, 3 * r->length, work, r);
    return ANNEAL_OK;
}

/* ---- Normalising ---- */

/* In eight chains, which the compiler can put side by side in a vector. */
static inline void add_eights(double sums[8], const float *x, size_t count, bool squares) {
    for (size_t i = 0; i < count; i += 8)
        for (size_t j = 0; j < 8; j++) sums[j] += (double)x[i + j] * (squares ? x[i + j] : 1);
}

static inline double sum_of(an_pace pace, const float *x, size_t count, bool squares) {
    double sums[8] = {0};
    size_t whole = count / 8 * 8, at = 0;
    for (; whole - at > AN_STRETCH; at += AN_STRETCH) {
        if (an_stops_after(pace, AN_STRETCH)) return 0;
        add_eights(sums, x + at, AN_STRETCH, squares);
    }
    add_eights(sums, x + at, whole - at, squares);
    for (size_t i = whole; i < count; i++) sums[0] += (double)x[i] * (squares ? x[i] : 1);
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

static void normalise(void *context, size_t row, size_t end, an_pace pace) {
    const rows *r = context;
    const an_tensor_kernels *kernels = r->graph->kernels->tensor;
    for (; row < end; row++) {
        const float *x = r->x + row * r->length;
        float *out = r->out + row * r->length, scale = 1, shift = 0;
        if (r->kind == AN_OP_SOFTMAX) kernels->softmax(out, x, r->length, r->round, pace);
        if (r->kind == AN_OP_LAYER_NORM)
            kernels->layer_norm(out, x, r->gamma, r->beta, r->epsilon, r->length, r->round, pace);
        if (r->kind == AN_OP_SOFTMAX || r->kind == AN_OP_LAYER_NORM) continue;
        if (r->kind == AN_OP_INSTANCE_NORM) {
            kernels->layer_norm(out, x, NULL, NULL, r->epsilon, r->length, false, pace);
            x = out;
            if (r->gamma) scale = r->gamma[row % r->channels];
            if (r->beta) shift = r->beta[row % r->channels];
        } else {
            scale = (float)(1 / sqrt(sum_of(pace, x, r->length, true) + r->epsilon));
        }
        for (size_t at = 0, part; (part = an_stretch(pace, at, r->length)); at += part)
            kernels->map(AN_MAP_MUL_ADD, out + at, (an_map_input[]){{x + at, false}, {&scale, true}, {&shift, true}},
                         part, r->round);
    }
}

static an_code run_normalise(an_graph *g, an_node *node) {
    rows *r = node->plan;
    AN_TRY(an_dense_arg(g, node->op, "gamma", &r->gamma));
    AN_TRY(an_dense_arg(g, node->op, "beta", &r->beta));
    return run_rows(g, node, normalise);
}

/* ---- Reducing ---- */

static double element(const rows *r, const float *x, size_t i) {
    return r->floats ? (double)x[i] : ((const int32_t *)(const void *)x)[i];
}

/* The first position of the largest element times `sign`. NaN beats everything. */
static size_t find_extreme(const rows *r, an_pace pace, const float *x, double sign) {
    size_t best = 0;
    double most = -INFINITY;
    for (size_t at = 0, part; (part = an_stretch(pace, at, r->length)); at += part)
        for (size_t i = at; i < at + part && !isnan(most); i++) {
            double number = sign * element(r, x, i);
            if (number <= most) continue;
            best = i;
            most = number;
        }
    return best;
}

static double total(const rows *r, an_pace pace, const float *x, bool squares) {
    if (r->floats) return sum_of(pace, x, r->length, squares);
    double sum = 0;
    for (size_t i = 0; i < r->length && !an_stops_at(pace, i); i++)
        sum += element(r, x, i) * (squares ? element(r, x, i) : 1);
    return sum;
}

static double reduce_row(const rows *r, an_pace pace, const float *x) {
    switch (r->kind) {
    case AN_OP_REDUCE_SUM: return total(r, pace, x, false);
    case AN_OP_REDUCE_MEAN: return total(r, pace, x, false) / (double)r->length;
    case AN_OP_REDUCE_L2_NORM: return sqrt(total(r, pace, x, true));
    case AN_OP_REDUCE_MAX: return r->length ? element(r, x, find_extreme(r, pace, x, 1)) : -INFINITY;
    case AN_OP_REDUCE_MIN: return r->length ? element(r, x, find_extreme(r, pace, x, -1)) : INFINITY;
    default: return (double)find_extreme(r, pace, x, r->kind == AN_OP_REDUCE_ARGMAX ? 1 : -1);
    }
}

static void reduce(void *context, size_t row, size_t end, an_pace pace) {
    const rows *r = context;
    bool floats = r->floats && r->kind != AN_OP_REDUCE_ARGMAX && r->kind != AN_OP_REDUCE_ARGMIN;
    for (; row < end; row++)
        an_element_set(floats ? AN_FP32 : AN_INT32, r->out, row, reduce_row(r, pace, r->x + row * r->length));
}

static void accumulate(void *context, size_t row, size_t end, an_pace pace) {
    const rows *r = context;
    for (; row < end; row++) {
        double sum = 0;
        for (size_t step = 0; step < r->length && !an_stops_at(pace, step); step++) {
            size_t i = row * r->length + (r->backwards ? r->length - 1 - step : step);
            double next = sum + element(r, r->x, i);
            an_element_set(r->floats ? AN_FP32 : AN_INT32, r->out, i, r->exclusive ? sum : next);
            sum = next;
        }
    }
}

static an_code run_reduce(an_graph *g, an_node *node) {
    AN_TRY(run_rows(g, node, node->op->kind == AN_OP_CUMSUM ? accumulate : reduce));
    an_narrow(g, an_result(g, node, 0));
    return ANNEAL_OK;
}

/* ---- topk ---- */

/* Ascending keys are the order wanted, with equal elements by position. NaN is larger than any number. */
static uint64_t sort_key(const rows *r, const float *x, size_t i) {
    uint32_t bits, top = 1U << 31;
    memcpy(&bits, x + i, sizeof bits);
    if (!r->floats)
        bits ^= top;
    else
        bits = isnan(x[i]) ? UINT32_MAX : x[i] < 0 ? ~bits : bits | top;
    return (uint64_t)(r->backwards ? bits : ~bits) << 32 | i;
}

static void sift_down(uint64_t *heap, size_t count, size_t at) {
    uint64_t key = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] <= key) break;
        heap[at] = heap[child];
    }
    heap[at] = key;
}

/* A walk down a large heap misses the cache at every level, so it counts for many elements. */
static bool stops_sifting(an_pace pace, size_t number) {
    enum { SIFTS = 256, WORK = 64 };
    return number % SIFTS == SIFTS - 1 && an_stops_after(pace, (size_t)SIFTS * WORK);
}

/* A heap holds the best so far, with the worst of them on top. */
static void rank(void *context, size_t row, size_t end, an_pace pace) {
    const rows *r = context;
    uint64_t *heap = r->keys + (size_t)pace.thread * r->kept;
    for (; row < end; row++) {
        const float *x = r->x + row * r->length;
        for (size_t i = 0; i < r->kept && !an_stops_at(pace, i); i++) heap[i] = sort_key(r, x, i);
        for (size_t i = r->kept / 2; i-- > 0 && !stops_sifting(pace, i);) sift_down(heap, r->kept, i);
        if (an_has_stopped(pace.watch)) return;
        for (size_t at = 0, sifts = 0, part; (part = an_stretch(pace, at, r->length - r->kept)); at += part)
            for (size_t i = r->kept + at, last = i + part; i < last; i++) {
                uint64_t key = sort_key(r, x, i);
                if (key > heap[0]) continue;
                heap[0] = key;
                sift_down(heap, r->kept, 0);
                if (stops_sifting(pace, ++sifts)) return;
            }
        for (size_t left = r->kept; left-- > 0 && !stops_sifting(pace, left);) {
            uint32_t position = (uint32_t)heap[0];
            memcpy(r->out + row * r->kept + left, x + position, sizeof *x);
            if (r->indices) memcpy(r->indices + row * r->kept + left, &position, sizeof position);
            heap[0] = heap[left];
            sift_down(heap, left, 0);
        }
    }
}

static an_code run_topk(an_graph *g, an_node *node) {
    rows *r = node->plan;
    r->indices = node->op->result_count > 1 ? an_result(g, node, 1)->view.at : NULL;
    r->keys = (void *)an_scratch(g, 2 * r->kept * (size_t)an_pool_size(g->pool));
    return r->keys ? run_rows(g, node, rank) : ANNEAL_NO_MEMORY;
}

const an_handler an_normalising = {sizeof(rows), NULL, prepare, run_normalise, false};
const an_handler an_reducing = {sizeof(rows), NULL, prepare, run_reduce, false};
const an_handler an_accumulating = {sizeof(rows), NULL, prepare, run_reduce, false};
const an_handler an_ranking = {sizeof(rows), NULL, prepare, run_topk, false};
