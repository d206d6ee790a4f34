#include "backend/cpu/step/general.h"

#include <stdlib.h>

#include "backend/cpu/graph/evaluate.h"
#include "backend/cpu/graph/runnable.h"
#include "ir/expand.h"

/* Threads share the rows, and each needs a copy of the function with its constants. A function with large constants
 * gets one copy instead, and the threads share each row's work. */
enum { MOST_COPIES = 8, MOST_COPIED_BYTES = 256 << 10, ROWS_PER_COPY = 4 };

typedef struct {
    an_runnable *runnable;
    an_tensor *inputs, *outputs;
    an_error error; /* of its last rows */
} copy;

struct an_row_function {
    copy copies[MOST_COPIES];
    size_t copy_count;
};

static size_t constant_bytes(const an_func *func) {
    size_t bytes = 0;
    for (const an_op *op = func->ops; op; op = op->next)
        if (an_value_is_constant(op->results)) bytes += (size_t)an_type_elements(&op->results->type, 0) * sizeof(float);
    return bytes;
}

/* The first evaluation takes all the memory that later ones need. */
static an_code warm_up(const copy *c, const an_func *func, an_error *error) {
    size_t widest = 1;
    for (size_t i = 0; i < func->input_count; i++) widest = an_max(widest, an_type_bytes(&func->inputs[i]->type));
    void *zeros = calloc(widest, 1);
    if (!zeros) return an_no_memory(error);
    for (size_t i = 0; i < func->input_count; i++) c->inputs[i] = (an_tensor){func->inputs[i]->type, zeros};
    an_code code = an_graph_evaluate(c->runnable, &(an_evaluation){.inputs = c->inputs, .outputs = c->outputs}, error);
    free(zeros);
    return code == ANNEAL_INVALID ? ANNEAL_OK : code; /* zeros may be no valid indices, where real rows are */
}

static an_code add_copy(an_row_function *function, const an_func *func, const an_runnable_options *options,
                        an_error *error) {
    copy *c = &function->copies[function->copy_count++];
    c->inputs = calloc(func->input_count + func->output_count, sizeof *c->inputs);
    if (!c->inputs) return an_no_memory(error);
    c->outputs = c->inputs + func->input_count;
    AN_TRY(an_graph_new(func, options, &c->runnable, error));
    return warm_up(c, func, error);
}

an_code an_row_function_new(const an_func *func, const an_compile_options *options, an_row_function **out,
                            an_error *error) {
    *out = calloc(1, sizeof **out);
    if (!*out) return an_no_memory(error);
    bool is_large = constant_bytes(func) > MOST_COPIED_BYTES;
    size_t copies = is_large ? 1 : an_min((size_t)options->threads, MOST_COPIES);
    an_runnable_options each = {.threads = is_large ? options->threads : 1, .memory_limit = options->memory_limit};
    for (size_t i = 0; i < copies; i++) AN_TRY(add_copy(*out, func, &each, error));
    return ANNEAL_OK;
}

void an_row_function_free(an_row_function *function) {
    if (!function) return;
    for (size_t i = 0; i < function->copy_count; i++) {
        an_graph_free(function->copies[i].runnable);
        free(function->copies[i].inputs);
    }
    free(function);
}

uint64_t an_row_function_bytes(const an_row_function *function) {
    uint64_t bytes = sizeof *function;
    for (size_t i = 0; i < function->copy_count; i++) bytes += an_graph_describe(function->copies[i].runnable).bytes;
    return bytes;
}

/* ---- A step ---- */

typedef struct {
    const an_exec *exec;
    const an_general *general;
    size_t rows, copies;
} general_job;

static an_code run_row(const general_job *job, copy *c, size_t row) {
    const an_general *general = job->general;
    for (size_t i = 0; i < general->input_count; i++)
        c->inputs[i].data = an_slot_row(job->exec, general->inputs[i], row);
    AN_TRY(an_graph_evaluate(c->runnable, &(an_evaluation){.inputs = c->inputs, .outputs = c->outputs}, &c->error));
    for (size_t i = 0; i < general->output_count; i++) {
        const an_slot *out = general->outputs[i];
        memcpy(an_slot_row(job->exec, out, row), c->outputs[i].data, out->width * sizeof(float));
    }
    return ANNEAL_OK;
}

static void run_share(void *context, size_t share, int thread) {
    const general_job *job = context;
    copy *c = &job->general->function->copies[share];
    an_pace pace = {an_pool_watch(job->exec->pool), thread};
    for (size_t row = job->rows * share / job->copies; row < job->rows * (share + 1) / job->copies; row++) {
        if (run_row(job, c, row) != ANNEAL_OK) return;
        if (an_stops_after(pace, AN_STRETCH)) return;
    }
}

an_code an_step_general(an_exec *exec, const an_instruction *in, an_error *error) {
    an_row_function *function = in->general.function;
    general_job job = {.exec = exec, .general = &in->general, .rows = an_slot_rows(exec, in->general.inputs[0])};
    job.copies = an_min(function->copy_count, an_ceil_div(job.rows, ROWS_PER_COPY));
    for (size_t i = 0; i < job.copies; i++) function->copies[i].error.code = ANNEAL_OK;
    if (job.copies == 1)
        run_share(&job, 0, 0); /* outside the pool, which the one copy may want for itself */
    else
        an_pool_run(exec->pool, job.copies, run_share, &job);
    for (size_t i = 0; i < job.copies; i++) {
        const an_error *failure = &function->copies[i].error;
        if (failure->code != ANNEAL_OK) return an_fail(error, failure->code, "%s", failure->message);
    }
    return ANNEAL_OK;
}
