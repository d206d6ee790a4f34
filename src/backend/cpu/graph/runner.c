/* runner.c: the CPU's table for any function, and a graph's life. */
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/cpu/graph/compile.h"
#include "backend/cpu/graph/evaluate.h"
#include "backend/cpu/ops/table.h"
#include "base/float_mode.h"
#include "base/machine.h"

static void trim(an_graph *graph) {
    an_graph_clear(graph);
    an_heap_release_idle(&graph->ctx.heap);
}

static void destroy(an_graph *graph) {
    if (!graph) return;
    an_graph_clear(graph);
    an_heap_free(&graph->ctx.heap);
    an_pool_free(graph->ctx.pool);
    an_program_free(graph->program);
    free(graph);
}

static an_code build(an_graph *graph, const an_func *func, const an_runner_options *options, an_error *error) {
    an_cpu_context *ctx = &graph->ctx;
    graph->program = an_program_new();
    if (!graph->program) return an_no_memory(error);
    ctx->arena = &graph->program->arena;
    ctx->error = error;
    ctx->heap.limit = options->memory_limit ? options->memory_limit : an_machine_memory();
    ctx->heap.passed_limit = options->passed_limit;
    AN_TRY(an_cpu_kernels(&ctx->kernels, error));
    AN_TRY(an_pool_new(options->threads ? options->threads : an_machine_threads(), &ctx->pool, error));
    ctx->pace.watch = an_pool_watch(ctx->pool);
    an_watch_start(ctx->pace.watch, an_look_at, options->watch);
    graph->program->bounds.watch = ctx->pace.watch;
    graph->reshaped = true;
    fenv_t callers = an_default_float_mode();
    an_code code = an_graph_compile(graph, func);
    fesetenv(&callers);
    return an_watch_result(ctx->pace.watch, code, error);
}

static an_code compile(const an_func *func, const an_runner_options *options, an_graph **out, an_error *error) {
    *out = NULL;
    an_graph *graph = calloc(1, sizeof *graph);
    if (!graph) return an_no_memory(error);
    an_code code = build(graph, func, options, error);
    if (code == ANNEAL_OK)
        *out = graph;
    else
        destroy(graph);
    return code;
}

static an_runnable_info describe(const an_graph *graph) {
    const an_cpu_context *ctx = &graph->ctx;
    return (an_runnable_info){.kernels = ctx->kernels->name,
                              .threads = an_pool_size(ctx->pool),
                              .bytes = ctx->heap.bytes + ctx->arena->bytes};
}

const an_runner an_cpu_runner = {
    .supports = an_cpu_op_supports,
    .compile = compile,
    .evaluate = an_graph_evaluate,
    .free_state = an_graph_free_state,
    .trim = trim,
    .describe = describe,
    .destroy = destroy,
};
