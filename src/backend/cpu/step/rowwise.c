/* rowwise.c: the instructions that work on each row alone. */
#include <string.h>

#include "backend/cpu/step/exec.h"

enum { ROWS_PER_TASK = 4 };

const float *an_operand_read(const an_exec *exec, const an_operand *operand, size_t row, size_t start, size_t count,
                             float *buffer) {
    const float *x = an_slot_row(exec, operand->slot, row) + start;
    if (operand->norm.gamma) {
        exec->kernels->row->rms_norm(buffer, x, operand->norm.gamma, operand->norm.epsilon, count);
        x = buffer;
    }
    if (operand->turns) {
        exec->kernels->row->rope(buffer + count, x, an_slot_row(exec, operand->turns, row), count / 2);
        x = buffer + count;
    }
    return x;
}

static void embed(const an_matrix *table, size_t token, float *out, float *buffer) {
    size_t panel = token / AN_PANEL;
    an_panel_row(&table->format, an_panel_weights(table, panel), an_panel_patches(table, panel), token % AN_PANEL,
                 table->k, buffer);
    memcpy(out, buffer, table->inputs * sizeof *out);
}

/* The angle is rounded to fp32, as it was when the models were trained. */
static void make_turns(const an_instruction *in, int32_t position, float *out) {
    size_t half = in->out->width / 2;
    for (size_t i = 0; i < half; i++) {
        float angle = (float)position * in->frequencies[i];
        out[i] = cosf(angle) * in->scale;
        out[half + i] = sinf(angle) * in->scale;
    }
}

static void read_through(const an_exec *exec, const an_instruction *in, size_t row, float *out, float *buffer) {
    size_t part = in->x.turns ? in->x.turns->width : in->x.norm.width;
    for (size_t start = 0; start < in->out->width; start += part)
        memcpy(out + start, an_operand_read(exec, &in->x, row, start, part, buffer), part * sizeof *out);
}

static void run_row(const an_exec *exec, const an_instruction *in, size_t row, float *buffer) {
    const an_row_kernels *kernels = exec->kernels->row;
    float *out = an_slot_row(exec, in->out, row);
    const float *y = in->y.slot ? an_slot_row(exec, in->y.slot, row) : NULL;
    size_t width = in->out->width;
    switch (in->action) {
    case AN_DO_EMBED: embed(in->products[0].matrix, (size_t)exec->step->tokens[row], out, buffer); break;
    case AN_DO_PICK:
        memcpy(out, an_slot_row(exec, in->x.slot, (size_t)exec->step->logits[row].row), width * sizeof *out);
        break;
    case AN_DO_TURNS: make_turns(in, exec->positions[row], out); break;
    case AN_DO_READ: read_through(exec, in, row, out, buffer); break;
    case AN_DO_ADD: kernels->add(out, an_slot_row(exec, in->x.slot, row), y, width); break;
    case AN_DO_MUL: kernels->mul(out, an_slot_row(exec, in->x.slot, row), y, width); break;
    default: kernels->swiglu(out, an_slot_row(exec, in->x.slot, row), y, width);
    }
}

typedef struct {
    const an_exec *exec;
    const an_instruction *in;
    size_t rows;
} rowwise_job;

static void rowwise_task(void *context, size_t task, int thread) {
    const rowwise_job *job = context;
    for (size_t row = task * ROWS_PER_TASK; row < an_min(job->rows, (task + 1) * ROWS_PER_TASK); row++)
        run_row(job->exec, job->in, row, job->exec->scratch[thread].row);
}

void an_run_rowwise(an_exec *exec, const an_instruction *in) {
    rowwise_job job = {exec, in, an_slot_rows(exec, in->out)};
    an_pool_run(exec->pool, an_ceil_div(job.rows, ROWS_PER_TASK), rowwise_task, &job);
}
