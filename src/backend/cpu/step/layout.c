#include "backend/cpu/step/layout.h"

#include "backend/cpu/step/offload.h"
#include "backend/cpu/weights/multiply.h"

typedef struct {
    uint8_t *start; /* NULL while only measuring */
    size_t used;
} cursor;

static void *take(cursor *from, size_t count, size_t size) {
    size_t at = from->used;
    from->used += an_round_up(count * size, 128);
    return from->start ? from->start + at : NULL;
}

/* The largest of each thing over the plan. */
typedef struct {
    size_t width, encoded_row, head_size, group;
    const an_matrix *head;
} extents;

static void include_matrix(extents *most, const an_kernels *kernels, const an_matrix *matrix) {
    most->width = an_max(most->width, matrix->k);
    most->encoded_row = an_max(most->encoded_row, an_gemm_row_bytes(kernels, matrix));
}

static extents measure(const an_exec *exec) {
    extents most = {.group = 1};
    for (const an_matrix *matrix = exec->plan.matrices; matrix; matrix = matrix->next) {
        include_matrix(&most, exec->kernels, matrix);
        if (matrix->scan) include_matrix(&most, exec->kernels, matrix->scan);
    }
    for (size_t i = 0; i < exec->plan.count; i++) {
        const an_instruction *in = &exec->plan.instructions[i];
        if (in->offload_group) most.width = an_max(most.width, in->products[0].matrix->k);
        if (in->out) most.width = an_max(most.width, in->out->width);
        if (in->action == AN_DO_HEAD) most.head = in->products[0].matrix;
        if (in->action != AN_DO_ATTENTION) continue;
        most.head_size = an_max(most.head_size, in->head_size);
        most.group = an_max(most.group, in->heads / in->kv_heads);
    }
    return most;
}

static void lay_out_weights(an_exec *exec) {
    cursor at = {exec->weights.start, 0};
    for (an_matrix *matrix = exec->plan.matrices; matrix; matrix = matrix->next) {
        matrix->data = take(&at, matrix->panels, matrix->stride);
        if (!matrix->scan) continue;
        matrix->scan->data = take(&at, matrix->panels, matrix->scan->stride);
        matrix->bounds = take(&at, matrix->panels, sizeof(float[2 * AN_PANEL]));
    }
    exec->weights.size = at.used;
}

static void lay_out_scratch(an_step_scratch *own, cursor *at, const extents *most, size_t rows) {
    size_t head_floats = an_round_up(most->head_size, AN_SEGMENT);
    own->unpacked = take(at, AN_UNPACKED_BYTES, 1);
    for (size_t i = 0; i < AN_COUNT(own->sums); i++)
        own->sums[i] = take(at, 2 * rows * AN_PANEL, sizeof(float)); /* rows may be split */
    own->row = take(at, 2 * most->width, sizeof(float));
    own->queries = take(at, AN_QUERY_ROWS * head_floats, sizeof(float));
    own->scores = take(at, AN_QUERY_ROWS, sizeof(float[AN_SEGMENT]));
    own->values = take(at, AN_QUERY_ROWS * head_floats, sizeof(float));
    own->fresh = take(at, AN_QUERY_ROWS * head_floats, sizeof(float));
}

void an_exec_lay_out(an_exec *exec) {
    extents most = measure(exec);
    size_t tokens = (size_t)exec->options.max_tokens, output_rows = (size_t)exec->options.max_rows;
    size_t rows = an_max(tokens, output_rows), panels = most.head ? most.head->panels : 0;
    lay_out_weights(exec);

    cursor work = {exec->work.start, 0};
    for (int i = 0; i < exec->info.threads; i++) lay_out_scratch(&exec->scratch[i], &work, &most, rows);
    exec->squares = take(&work, rows, sizeof(an_squared_lengths));
    exec->positions = take(&work, tokens, sizeof(int32_t));
    exec->blocks = take(&work, tokens * an_ceil_div(most.group, AN_QUERY_ROWS), sizeof(an_query_block));
    exec->panels = take(&work, panels, sizeof(uint32_t));
    exec->chosen = take(&work, panels, 1);
    exec->encoded = take(&work, rows, most.encoded_row);
    exec->offloaded = take(&work, exec->offload ? exec->offload->lanes * exec->offloaded_width : 0, sizeof(float));
    exec->slots = take(&work, exec->plan.slot_floats, sizeof(float));
    exec->work.size = work.used;

    cursor cold = {exec->cold.start, 0};
    exec->partials = take(&cold, AN_PARTIAL_FLOATS, sizeof(float));
    exec->logits = take(&cold, output_rows * panels, sizeof(float[AN_PANEL]));
    exec->ceilings = take(&cold, output_rows * panels, sizeof(float));
    exec->ids = take(&cold, panels, sizeof(int32_t[AN_PANEL]));
    exec->adjusted = take(&cold, panels, AN_PANEL);
    exec->cold.size = cold.used;
}
