/* matmul.c: linear and matmul. A constant matrix is packed as a language model's is (linear/). The batched GEMM takes
 * the rest: computed or stacked matrices, and constants whose shape does not suit those panels. */
#include "backend/cpu/ops/batched_gemm.h"
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/linear/product.h"
#include "backend/cpu/ops/linear/weights.h"

typedef struct {
    const char *right; /* the name of the right-hand operand */
    /* At most one of these is set, and then that operand is not read. */
    const an_matrix *matrix;
    const an_factor *factor;
    an_matmul_axes axes;
} matmul_plan;

static an_factor loose(const an_matmul_axes *axes, const an_view *y) {
    bool wide = axes->y_columns >= 0;
    return (an_factor){.k = (size_t)y->dims[axes->y_depth],
                       .n = wide ? (size_t)y->dims[axes->y_columns] : 1,
                       .loose = y->at,
                       .k_stride = y->strides[axes->y_depth],
                       .n_stride = wide ? y->strides[axes->y_columns] : 0};
}

static an_code arrange(an_cpu_context *ctx, const an_cpu_node *node, const an_view *elements, an_factor *out,
                       size_t *count) {
    (void)ctx;
    *count = 1;
    *out = loose(&((const matmul_plan *)node->plan)->axes, elements);
    return ANNEAL_OK;
}

static an_code compile(an_cpu_context *ctx, an_cpu_node *node) {
    matmul_plan *plan = node->plan;
    int rank = an_op_arg(node->op, "x")->type.rank;
    bool linear = node->op->kind == AN_OP_LINEAR;
    plan->right = linear ? "weight" : "y";
    plan->axes = linear ? (an_matmul_axes){.x_rows = rank - 2, .x_depth = rank - 1, .y_depth = 1, .y_columns = 0}
                        : an_matmul_axes_of(node->op);
    if (an_op_arg(node->op, plan->right)->type.rank > 2) return ANNEAL_OK;
    AN_TRY(an_linear_pack(ctx, node, an_cell_of(ctx, node->op, plan->right), plan->axes.y_depth, &plan->matrix));
    if (plan->matrix) return ANNEAL_OK;
    an_cell_packing packing = {AN_PACKED_FACTOR, plan->axes.y_depth};
    return an_factor_pack_arg(ctx, node, plan->right, packing, arrange, &plan->factor);
}

static int64_t batch_stride(const an_view *view, int from_right) {
    int axis = view->rank - 2 - from_right;
    return axis >= 0 && view->dims[axis] != 1 ? view->strides[axis] : 0;
}

/* Leading axes that y does not have are only more rows. */
static void add_loops(an_batched_gemm *gemm, const an_matmul_axes *axes, const an_view *x, const an_view *y,
                      const an_view *out) {
    int leading = out->rank - (axes->x_rows >= 0) - (axes->y_columns >= 0);
    for (int i = 0; i < leading; i++) {
        int64_t w_stride = y ? batch_stride(y, leading - i) : 0;
        an_nest_add(w_stride ? &gemm->batches : &gemm->rows, out->dims[i], batch_stride(x, leading - i), w_stride,
                    out->strides[i]);
    }
    if (axes->x_rows >= 0)
        an_nest_add(&gemm->rows, out->dims[leading], x->strides[axes->x_rows], 0, out->strides[leading]);
}

static uint32_t bits_at(const float *at) {
    uint32_t bits;
    memcpy(&bits, at, sizeof bits);
    return bits;
}

static void multiply_integer_row(an_pace pace, const an_batched_gemm *gemm, const float *x, const float *w,
                                 float *out) {
    for (ptrdiff_t n = 0; n < (ptrdiff_t)gemm->w.n && !an_stops_after(pace, gemm->w.k + 1); n++) {
        uint32_t sum = gemm->bias ? bits_at(gemm->bias + n) : 0;
        for (size_t at = 0, part; (part = an_stretch(pace, at, gemm->w.k)); at += part)
            for (ptrdiff_t k = (ptrdiff_t)at; k < (ptrdiff_t)(at + part); k++)
                sum += bits_at(x + k) * bits_at(w + k * gemm->w.k_stride + n * gemm->w.n_stride);
        memcpy(out + n, &sum, sizeof sum);
    }
}

static void multiply_integers(an_pace pace, const an_batched_gemm *gemm) {
    an_nest_cursor batch = {0};
    an_nest_cursor row = {0};
    size_t batches = an_nest_count(&gemm->batches);
    size_t rows = an_nest_count(&gemm->rows);
    for (size_t i = 0; i < batches; i++) {
        for (size_t j = 0; j < rows; j++) {
            if (an_has_stopped(pace.watch)) return;
            multiply_integer_row(pace, gemm, gemm->x + batch.offsets[AN_GEMM_X] + row.offsets[AN_GEMM_X],
                                 gemm->w.loose + batch.offsets[AN_GEMM_W],
                                 gemm->out + batch.offsets[AN_GEMM_OUT] + row.offsets[AN_GEMM_OUT]);
            an_nest_step(&gemm->rows, &row);
        }
        an_nest_step(&gemm->batches, &batch);
    }
}

static an_code with_contiguous_rows(an_cpu_context *ctx, an_view *x, int depth) {
    if (x->strides[depth] == 1 || x->dims[depth] == 1) return ANNEAL_OK;
    int order[AN_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[depth] = x->rank - 1;
    order[x->rank - 1] = depth;
    x->at = (float *)an_copy_laid_out(ctx, x, order);
    an_view_lay_out(x, order);
    return x->at ? ANNEAL_OK : ANNEAL_NO_MEMORY;
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    const matmul_plan *plan = node->plan;
    const an_cell *out = node->results;
    const an_view *y = plan->matrix || plan->factor ? NULL : &an_cell_of(ctx, node->op, plan->right)->view;
    an_view x = an_cell_of(ctx, node->op, "x")->view;
    AN_TRY(with_contiguous_rows(ctx, &x, plan->axes.x_depth));
    an_batched_gemm gemm = {.x = x.at, .runs = 1, .out = out->view.at, .round = an_cell_is_half(out)};
    AN_TRY(an_cell_dense_arg(ctx, node->op, "bias", &gemm.bias));
    add_loops(&gemm, &plan->axes, &x, y, &out->view);
    if (plan->matrix) {
        an_linear linear = {.matrix = plan->matrix,
                            .x = gemm.x,
                            .rows = gemm.rows,
                            .bias = gemm.bias,
                            .out = gemm.out,
                            .round = gemm.round};
        return an_linear_run(ctx, &linear);
    }
    gemm.w = y ? loose(&plan->axes, y) : *plan->factor;
    if (an_cell_is_float(out)) return an_batched_gemm_run(ctx, &gemm);
    multiply_integers(ctx->pace, &gemm);
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_matmul = {
    .plan_size = sizeof(matmul_plan),
    .compile = compile,
    .run = run,
    .rounding = AN_ROUNDS_FP16_ITSELF,
};
