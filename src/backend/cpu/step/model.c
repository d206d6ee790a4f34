#include "backend/cpu/step/model.h"

#include <inttypes.h>
#include <stdlib.h>

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/step/general.h"
#include "backend/cpu/step/layout.h"
#include "backend/cpu/step/lower.h"
#include "backend/cpu/step/print.h"
#include "base/clock.h"
#include "base/float_mode.h"
#include "base/machine.h"

void an_cpu_destroy(an_exec *exec) {
    if (!exec) return;
    if (exec->offload) exec->offload->destroy(exec->offload);
    an_pool_free(exec->pool);
    for (an_matrix *matrix = exec->plan.matrices; matrix; matrix = matrix->next) an_matrix_release(matrix);
    an_pages_free(exec->weights.start, exec->weights.size);
    an_pages_free(exec->work.start, exec->work.size);
    an_pages_free(exec->cold.start, exec->cold.size);
    an_plan_free(&exec->plan);
    free(exec);
}

static void count_work(an_exec *exec, const an_instruction *in) {
    an_exec_info *info = &exec->info;
    if (in->action == AN_DO_EMBED) exec->vocabulary_in = an_min(exec->vocabulary_in, in->table->outputs);
    if (in->action == AN_DO_ATTENTION) info->position_ops += 4 * in->heads * in->head_size;
    if (in->action == AN_DO_HEAD) info->vocabulary = (int32_t)in->products[0].matrix->outputs;
    if (in->action == AN_DO_GENERAL) info->weight_bytes += an_row_function_bytes(in->general.function);
    for (size_t i = 0; i < in->product_count; i++) {
        const an_matrix *matrix = in->products[i].matrix;
        info->step_bytes += an_matrix_bytes(in->action == AN_DO_HEAD && matrix->scan ? matrix->scan : matrix);
        if (!in->x.slot->output_rows) info->token_ops += 2 * matrix->outputs * matrix->inputs;
    }
}

static void summarise(an_exec *exec) {
    an_exec_info *info = &exec->info;
    exec->vocabulary_in = INT32_MAX;
    for (size_t i = 0; i < exec->plan.count; i++) count_work(exec, &exec->plan.instructions[i]);
    if (exec->plan.logits) info->vocabulary = (int32_t)exec->plan.logits->width;
    info->kernels = exec->kernels->name;
    info->state.page_tokens = AN_SEGMENT;
    info->state.page_bytes[AN_STATE_PAGED] = exec->plan.page_bytes;
    /* Arithmetic hides behind the reading of weights for about half a tile of rows. */
    info->free_tokens = (int32_t)an_max(exec->kernels->floats->rows / 2, 2);
    info->weight_bytes += exec->weights.size + exec->plan.arena.bytes;
    info->bytes = info->weight_bytes + exec->work.size + exec->cold.size;
    const an_offload *offload = exec->offload;
    if (!offload) return;
    info->bytes += offload->bytes;
    info->programs = offload->programs;
    if (!offload->fewest_rows) info->free_tokens = 16; /* lanes cost nothing, but the CPU's head and attention do */
    memcpy(info->placement, offload->placement, sizeof info->placement);
}

static an_code check_limit(const an_exec *exec, an_error *error) {
    uint64_t limit = exec->options.memory_limit;
    if (limit && exec->info.bytes > limit)
        return an_fail(error, ANNEAL_NO_MEMORY,
                       "the model needs %" PRIu64 " bytes of memory, and the limit is %" PRIu64, exec->info.bytes,
                       limit);
    return ANNEAL_OK;
}

static an_code allocate(an_exec *exec, an_error *error) {
    AN_TRY(check_limit(exec, error));
    exec->weights.start = an_pages_alloc(exec->weights.size, true);
    exec->work.start = an_pages_alloc(exec->work.size, true);
    exec->cold.start = an_pages_alloc(exec->cold.size, false);
    if (!exec->weights.start || !exec->work.start || !exec->cold.start)
        return an_fail(error, ANNEAL_NO_MEMORY, "out of memory: the model needs %" PRIu64 " bytes", exec->info.bytes);
    an_exec_lay_out(exec);
    return an_pool_new(exec->info.threads, &exec->pool, error);
}

static const double LONGEST_SILENCE_S = 0.05;

typedef struct {
    const an_compile_options *options;
    double done, next_report;
} loading;

static bool report(loading *l) {
    bool goes_on = !l->options->progress || l->options->progress(l->done, l->options->progress_user);
    l->next_report = an_now() + LONGEST_SILENCE_S;
    return goes_on;
}

/* One matrix may take seconds, so the same fraction is reported again meanwhile, which lets the caller cancel. */
static bool is_cancelled(void *user) {
    loading *l = user;
    return an_now() >= l->next_report && !report(l);
}

static an_code pack_weights(an_exec *exec, an_error *error) {
    loading l = {&exec->options, 0, an_now() + LONGEST_SILENCE_S};
    an_watch *watch = an_pool_watch(exec->pool);
    an_watch_start(watch, is_cancelled, &l);
    watch->task_work = AN_WATCH_INTERVAL;
    for (an_matrix *matrix = exec->plan.matrices; matrix; matrix = matrix->next) {
        fenv_t callers = an_default_float_mode(); /* quantising rounds, and must do so alike on every thread */
        an_code code = an_matrix_pack(matrix, exec->kernels, exec->pool, error);
        fesetenv(&callers);
        AN_TRY(code);
        exec->info.weight_bytes += matrix->spilled_bytes;
        exec->info.bytes += matrix->spilled_bytes;
        AN_TRY(check_limit(exec, error));
        l.done = matrix->next ? (double)(matrix->next->data - exec->weights.start) / (double)exec->weights.size : 1;
        if (an_has_stopped(watch) || !report(&l)) return an_fail(error, ANNEAL_CANCELLED, "the load was cancelled");
    }
    return ANNEAL_OK;
}

static an_code plan(an_exec *exec, const an_func *func, an_error *error) {
    an_compile_options *options = &exec->options;
    if (options->max_tokens < 1 || options->max_rows < 1 || options->max_context < 1)
        return an_fail(error, ANNEAL_INVALID, "the limits on tokens, rows and context must be positive");
    if (options->threads == 0) options->threads = an_machine_threads();
    exec->info.threads = options->threads;
    if (exec->info.threads < 1 || exec->info.threads > AN_MAX_THREADS)
        return an_fail(error, ANNEAL_INVALID, "threads is %d, expected 1 to %d", exec->info.threads, AN_MAX_THREADS);
    AN_TRY(an_cpu_kernels(&exec->kernels, error));
    return an_plan_build(&exec->plan, func, options, error);
}

static an_code build(an_exec *exec, const an_func *func, an_error *error) {
    AN_TRY(plan(exec, func, error));
    if (exec->offload) AN_TRY(an_offload_load(exec, error));
    an_exec_lay_out(exec);
    summarise(exec);
    AN_TRY(allocate(exec, error));
    return pack_weights(exec, error);
}

an_code an_cpu_compile(const an_func *func, const an_compile_options *options, an_offload *offload, an_exec **out,
                       an_error *error) {
    *out = NULL;
    an_exec *exec = calloc(1, sizeof *exec);
    if (!exec && offload) offload->destroy(offload);
    if (!exec) return an_no_memory(error);
    exec->offload = offload;
    exec->options = *options;
    an_code code = build(exec, func, error);
    if (code == ANNEAL_OK)
        *out = exec;
    else
        an_cpu_destroy(exec);
    return code;
}

an_code an_cpu_measure(const an_func *func, const an_compile_options *options, an_offload *offload, an_exec_info *out,
                       an_error *error) {
    an_exec *exec = calloc(1, sizeof *exec);
    if (!exec) return an_no_memory(error);
    exec->offload = offload;
    exec->options = *options;
    an_code code = plan(exec, func, error);
    if (code == ANNEAL_OK) {
        if (offload) an_offload_suppose(exec);
        an_exec_lay_out(exec);
        summarise(exec);
        *out = exec->info;
        for (const an_matrix *matrix = exec->plan.matrices; matrix; matrix = matrix->next) {
            out->weight_bytes += an_matrix_spill_allowance(matrix);
            out->bytes += an_matrix_spill_allowance(matrix);
        }
    }
    an_plan_free(&exec->plan);
    free(exec);
    return code;
}

an_code an_cpu_print_plan(const an_func *func, const an_compile_options *options, an_buffer *out, an_error *error) {
    an_exec *exec = calloc(1, sizeof *exec);
    if (!exec) return an_no_memory(error);
    exec->options = *options;
    an_code code = plan(exec, func, error);
    if (code == ANNEAL_OK) an_plan_print(&exec->plan, out);
    an_cpu_destroy(exec);
    return code == ANNEAL_OK && out->failed ? an_no_memory(error) : code;
}

an_exec_info an_cpu_describe(const an_exec *exec) { return exec->info; }
