#include "backend/cpu/step/matmul.h"

#include <string.h>

#include "backend/cpu/step/rowwise.h"
#include "backend/cpu/weights/multiply.h"

enum { ROWS_PER_TASK = 4, STORE_AHEAD = 12 };

typedef struct {
    const an_exec *exec;
    const an_operand *x;
    const an_matrix *matrix;
    size_t rows;
} encode_job;

static void encode_task(void *context, size_t task, int thread) {
    const encode_job *job = context;
    const an_exec *exec = job->exec;
    const an_matrix *matrix = job->matrix;
    an_gemm_input input = {exec->kernels, exec->encoded, job->rows};
    for (size_t row = task * ROWS_PER_TASK; row < an_min(job->rows, (task + 1) * ROWS_PER_TASK); row++) {
        const float *x = an_operand_read(exec, job->x, row, 0, matrix->inputs, exec->scratch[thread].row);
        exec->squares[row] = an_gemm_encode_row(&input, matrix, row, x);
    }
}

void an_step_encode(an_exec *exec, const an_operand *x, const an_matrix *matrix) {
    encode_job job = {exec, x, matrix, an_slot_rows(exec, x->slot)};
    an_pool_run(exec->pool, an_ceil_div(job.rows, ROWS_PER_TASK), encode_task, &job);
}

void an_step_panel(const an_exec *exec, const an_product *product, size_t panel, size_t rows, int thread, float *sums) {
    an_gemm_input x = {exec->kernels, exec->encoded, rows};
    an_gemm_panel(&x, product->matrix, panel, exec->scratch[thread].unpacked, sums);
    if (!product->bias) return;
    for (size_t at = 0; at < rows * AN_PANEL; at += AN_PANEL)
        exec->kernels->row->add(sums + at, sums + at, product->bias + panel * AN_PANEL, AN_PANEL);
}

typedef struct {
    const an_exec *exec;
    const an_instruction *in;
    size_t rows;
} matmul_job;

static void store_panel(const matmul_job *job, const an_slot *out, size_t panel, const float *sums) {
    const an_exec *exec = job->exec;
    const an_slot *residual = job->in->y.slot;
    for (size_t row = 0; row < job->rows; row++, sums += AN_PANEL) {
        float *to = an_slot_row(exec, out, row) + panel * AN_PANEL;
        if (row + STORE_AHEAD < job->rows) {
            an_prefetch(to + STORE_AHEAD * out->stride, AN_PANEL);
            if (residual) an_prefetch(an_slot_row(exec, residual, row + STORE_AHEAD) + panel * AN_PANEL, AN_PANEL);
        }
        if (residual)
            exec->kernels->row->add(to, sums, an_slot_row(exec, residual, row) + panel * AN_PANEL, AN_PANEL);
        else
            memcpy(to, sums, AN_PANEL * sizeof *to);
    }
}

static void product_task(void *context, size_t panel, int thread) {
    const matmul_job *job = context;
    const an_product *product = job->in->products;
    while (panel >= product->matrix->panels) {
        panel -= product->matrix->panels;
        product++;
    }
    float *sums = job->exec->scratch[thread].sums[0];
    an_step_panel(job->exec, product, panel, job->rows, thread, sums);
    if (job->in->y.slot && job->in->scale != 1)
        job->exec->kernels->row->scale(sums, sums, job->in->scale, job->rows * AN_PANEL);
    store_panel(job, product->out, panel, sums);
}

static void gated_task(void *context, size_t panel, int thread) {
    const matmul_job *job = context;
    float *const *sums = job->exec->scratch[thread].sums;
    for (size_t i = 0; i < 2; i++) an_step_panel(job->exec, &job->in->products[i], panel, job->rows, thread, sums[i]);
    job->exec->kernels->row->swiglu(sums[0], sums[0], sums[1], job->rows * AN_PANEL);
    store_panel(job, job->in->out, panel, sums[0]);
}

void an_step_matmul(an_exec *exec, const an_instruction *in) {
    matmul_job job = {exec, in, an_slot_rows(exec, in->x.slot)};
    if (job.rows == 0) return;
    an_step_encode(exec, &in->x, in->products[0].matrix);
    bool gated = in->action == AN_DO_GATED;
    size_t panels = 0;
    for (size_t i = 0; i < (gated ? 1 : in->product_count); i++) panels += in->products[i].matrix->panels;
    an_pool_run(exec->pool, panels, gated ? gated_task : product_task, &job);
}
