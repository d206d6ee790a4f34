#include "backend/cpu/step/rowwise.h"

#include <string.h>

enum { ROWS_PER_TASK = 4 };

const float *an_operand_read(const an_exec *exec, const an_operand *operand, size_t row, size_t start, size_t count,
                             float *buffer) {
    const float *x = an_slot_row(exec, operand->slot, row) + start;
    if (operand->norm.gamma) {
        exec->kernels->row->rms_norm(buffer, x, operand->norm.gamma, operand->norm.epsilon, count);
        x = buffer;
    }
    if (operand->rope_table) {
        exec->kernels->row->rope(buffer + count, x, an_slot_row(exec, operand->rope_table, row), count / 2);
        x = buffer + count;
    }
    return x;
}

/* `buffer` is the thread's own, and twice as wide as any slot. */
typedef void row_fn(const an_exec *exec, const an_instruction *in, size_t row, float *buffer);

typedef struct {
    const an_exec *exec;
    const an_instruction *in;
    row_fn *run;
    size_t rows;
} rowwise_job;

static void rowwise_task(void *context, size_t task, int thread) {
    const rowwise_job *job = context;
    for (size_t row = task * ROWS_PER_TASK; row < an_min(job->rows, (task + 1) * ROWS_PER_TASK); row++)
        job->run(job->exec, job->in, row, job->exec->scratch[thread].row);
}

static void for_each_row(an_exec *exec, const an_instruction *in, row_fn *run) {
    rowwise_job job = {.exec = exec, .in = in, .run = run, .rows = an_slot_rows(exec, in->out)};
    an_pool_run(exec->pool, an_ceil_div(job.rows, ROWS_PER_TASK), rowwise_task, &job);
}

static void copy_integers(const an_exec *exec, const an_slot *out, const int32_t *from) {
    for (size_t row = 0; row < exec->tokens; row++) memcpy(an_slot_row(exec, out, row), &from[row], sizeof *from);
}

void an_step_tokens(an_exec *exec, const an_instruction *in) { copy_integers(exec, in->out, exec->step->tokens); }
void an_step_positions(an_exec *exec, const an_instruction *in) { copy_integers(exec, in->out, exec->positions); }

static void embed_row(const an_exec *exec, const an_instruction *in, size_t row, float *buffer) {
    const an_matrix *table = in->table;
    size_t token = (size_t)exec->step->tokens[row];
    size_t panel = token / AN_PANEL;
    an_panel_row(&table->format, an_panel_weights(table, panel), an_panel_patches(table, panel), token % AN_PANEL,
                 table->k, buffer);
    memcpy(an_slot_row(exec, in->out, row), buffer, table->inputs * sizeof *buffer);
}

void an_step_embed(an_exec *exec, const an_instruction *in) { for_each_row(exec, in, embed_row); }

static void pick_row(const an_exec *exec, const an_instruction *in, size_t row, float *buffer) {
    (void)buffer;
    const float *x = an_slot_row(exec, in->x.slot, (size_t)exec->step->logits[row].row);
    memcpy(an_slot_row(exec, in->out, row), x, in->out->width * sizeof *x);
}

void an_step_pick(an_exec *exec, const an_instruction *in) { for_each_row(exec, in, pick_row); }

/* The angle is rounded to fp32, as it was when the models were trained. */
static void rope_table_row(const an_exec *exec, const an_instruction *in, size_t row, float *buffer) {
    (void)buffer;
    float *out = an_slot_row(exec, in->out, row);
    size_t half = in->out->width / 2;
    for (size_t i = 0; i < half; i++) {
        float angle = (float)exec->positions[row] * in->frequencies[i];
        out[i] = cosf(angle) * in->scale;
        out[half + i] = sinf(angle) * in->scale;
    }
}

void an_step_rope_table(an_exec *exec, const an_instruction *in) { for_each_row(exec, in, rope_table_row); }

static void read_row(const an_exec *exec, const an_instruction *in, size_t row, float *buffer) {
    float *out = an_slot_row(exec, in->out, row);
    size_t part = in->x.rope_table ? in->x.rope_table->width : in->x.norm.width;
    for (size_t start = 0; start < in->out->width; start += part)
        memcpy(out + start, an_operand_read(exec, &in->x, row, start, part, buffer), part * sizeof *out);
}

void an_step_read(an_exec *exec, const an_instruction *in) { for_each_row(exec, in, read_row); }

static void combine_rows(const an_exec *exec, const an_instruction *in, size_t row,
                         void (*kernel)(float *out, const float *x, const float *y, size_t count)) {
    const float *y = in->y.slot ? an_slot_row(exec, in->y.slot, row) : NULL;
    kernel(an_slot_row(exec, in->out, row), an_slot_row(exec, in->x.slot, row), y, in->out->width);
}

static void add_row(const an_exec *exec, const an_instruction *in, size_t row, float *buffer) {
    (void)buffer;
    combine_rows(exec, in, row, exec->kernels->row->add);
}

void an_step_add(an_exec *exec, const an_instruction *in) { for_each_row(exec, in, add_row); }

static void mul_row(const an_exec *exec, const an_instruction *in, size_t row, float *buffer) {
    (void)buffer;
    combine_rows(exec, in, row, exec->kernels->row->mul);
}

void an_step_mul(an_exec *exec, const an_instruction *in) { for_each_row(exec, in, mul_row); }

static void swiglu_row(const an_exec *exec, const an_instruction *in, size_t row, float *buffer) {
    (void)buffer;
    combine_rows(exec, in, row, exec->kernels->row->swiglu);
}

void an_step_swiglu(an_exec *exec, const an_instruction *in) { for_each_row(exec, in, swiglu_row); }
