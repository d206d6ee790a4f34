/* cpu.c: the CPU backend's table, and a compiled function's life. */
#include "backend/cpu/cpu.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cpu/step/exec.h"
#include "base/assert.h"
#include "base/clock.h"
#include "base/cpu_features.h"
#include "base/float_mode.h"
#include "base/machine.h"

an_code an_cpu_kernels(const an_kernels **out, an_error *error) {
    const char *name = getenv("ANNEAL_KERNELS");
    unsigned features = an_cpu_features();
    *out = an_kernels_best(features);
    if (!name || !*name) return ANNEAL_OK;
    for (size_t i = 0; (*out = an_kernels_at(i)); i++)
        if (strcmp((*out)->name, name) == 0 && !((*out)->needs & ~features)) return ANNEAL_OK;
    return an_fail(error, ANNEAL_UNAVAILABLE,
                   "ANNEAL_KERNELS is \"%s\", which this processor cannot run; its best is %s", name,
                   an_kernels_best(features)->name);
}

void an_cpu_destroy(an_exec *exec) {
    if (!exec) return;
    if (exec->offload) exec->offload->destroy(exec->offload);
    an_pool_free(exec->pool);
    for (an_matrix *matrix = exec->plan.matrices; matrix; matrix = matrix->next) an_matrix_release(matrix);
    an_pages_free(exec->weights.start, exec->weights.size);
    an_pages_free(exec->work.start, exec->work.size);
    an_pages_free(exec->sparse.start, exec->sparse.size);
    an_plan_free(&exec->plan);
    free(exec);
}

static void count_work(an_exec *exec, const an_instruction *in) {
    an_exec_info *info = &exec->info;
    const an_matrix *first = in->products[0].matrix;
    if (in->action == AN_DO_EMBED) exec->vocabulary_in = an_min(exec->vocabulary_in, first->outputs);
    if (in->action == AN_DO_ATTEND) info->position_ops += 4 * in->heads * in->head_size;
    if (in->action == AN_DO_HEAD) info->vocabulary = (int32_t)first->outputs;
    for (size_t i = 0; i < in->product_count; i++) {
        const an_matrix *matrix = in->products[i].matrix;
        info->step_bytes += an_matrix_bytes(in->action == AN_DO_HEAD && matrix->scan ? matrix->scan : matrix);
        if (!in->x.slot->wanted) info->token_ops += 2 * matrix->outputs * matrix->inputs;
    }
}

static void summarise(an_exec *exec) {
    an_exec_info *info = &exec->info;
    exec->vocabulary_in = INT32_MAX;
    for (size_t i = 0; i < exec->plan.count; i++) count_work(exec, &exec->plan.instructions[i]);
    info->kernels = exec->kernels->name;
    info->state.page_tokens = AN_SEGMENT;
    info->state.page_bytes[AN_STATE_PAGED] = exec->plan.page_bytes;
    /* Arithmetic hides behind the reading of weights for about half a tile of rows. */
    info->free_tokens = (int32_t)an_max(exec->kernels->floats->rows / 2, 2);
    info->weight_bytes = exec->weights.size + exec->plan.arena.bytes;
    info->bytes = info->weight_bytes + exec->work.size + exec->sparse.size;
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
    exec->sparse.start = an_pages_alloc(exec->sparse.size, false);
    if (!exec->weights.start || !exec->work.start || !exec->sparse.start)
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

/* One matrix may take seconds, so the fraction is reported again meanwhile, for the answer's sake. */
static bool is_cancelled(void *user) {
    loading *l = user;
    return an_now() >= l->next_report && !report(l);
}

static an_code pack_weights(an_exec *exec, an_error *error) {
    loading l = {&exec->options, 0, an_now() + LONGEST_SILENCE_S};
    an_watch *watch = an_pool_watch(exec->pool);
    an_watch_start(watch, is_cancelled, &l);
    watch->task_work = AN_WORK_A_LOOK;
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
    const an_compile_options *options = &exec->options;
    if (options->max_tokens < 1 || options->max_rows < 1 || options->max_context < 1)
        return an_fail(error, ANNEAL_INVALID, "the limits on tokens, rows and context must be positive");
    exec->info.threads = options->threads ? options->threads : an_machine_threads();
    if (exec->info.threads < 1 || exec->info.threads > AN_MAX_THREADS)
        return an_fail(error, ANNEAL_INVALID, "threads is %d, expected 1 to %d", exec->info.threads, AN_MAX_THREADS);
    AN_TRY(an_cpu_kernels(&exec->kernels, error));
    return an_plan_build(&exec->plan, func, options, error);
}

static an_code build(an_exec *exec, const an_func *func, an_error *error) {
    AN_TRY(plan(exec, func, error));
    if (exec->offload) AN_TRY(an_load_offload(exec, error));
    an_exec_lay_out(exec);
    summarise(exec);
    AN_TRY(allocate(exec, error));
    return pack_weights(exec, error);
}

an_code an_cpu_compile_with(const an_func *func, const an_compile_options *options, an_offload *offload, an_exec **out,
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

an_code an_cpu_measure_with(const an_func *func, const an_compile_options *options, an_offload *offload,
                            an_exec_info *out, an_error *error) {
    an_exec *exec = calloc(1, sizeof *exec);
    if (!exec) return an_no_memory(error);
    exec->offload = offload;
    exec->options = *options;
    an_code code = plan(exec, func, error);
    if (code == ANNEAL_OK && offload) code = an_measure_offload(exec, error);
    if (code == ANNEAL_OK) {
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

static an_code measure(const an_func *func, const an_compile_options *options, an_exec_info *out, an_error *error) {
    return an_cpu_measure_with(func, options, NULL, out, error);
}

static an_code compile(const an_func *func, const an_compile_options *options, an_exec **out, an_error *error) {
    return an_cpu_compile_with(func, options, NULL, out, error);
}

an_exec_info an_cpu_describe(const an_exec *exec) { return exec->info; }

an_code an_cpu_page_new(an_exec *exec, an_state_kind kind, an_page **out, an_error *error) {
    *out = an_pages_alloc(exec->info.state.page_bytes[kind], true);
    return *out ? ANNEAL_OK : an_no_memory(error);
}

void an_cpu_page_copy(an_exec *exec, an_state_kind kind, an_page *to, const an_page *from, int32_t count) {
    AN_ASSERT(kind == AN_STATE_PAGED);
    for (const an_instruction *in = exec->plan.instructions; in < exec->plan.instructions + exec->plan.count; in++)
        if (in->action == AN_DO_ATTEND) an_copy_positions(in, (uint8_t *)to, (const uint8_t *)from, (size_t)count);
}

void an_cpu_page_free(an_exec *exec, an_state_kind kind, an_page *page) {
    an_pages_free(page, exec->info.state.page_bytes[kind]);
}

const an_backend an_cpu_backend = {
    .name = "cpu",
    .runner = &an_cpu_runner,
    .supports = an_plan_supports,
    .measure = measure,
    .compile = compile,
    AN_CPU_EXEC_FUNCTIONS,
};
