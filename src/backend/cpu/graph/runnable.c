#include "backend/cpu/graph/runnable.h"

#include <stdlib.h>

#include "backend/cpu/graph/compile.h"
#include "backend/cpu/graph/evaluate.h"
#include "backend/cpu/kernel_set.h"
#include "base/float_mode.h"
#include "base/machine.h"

void an_graph_trim(an_graph *graph) {
    an_graph_clear(graph);
    an_heap_release_idle(&graph->ctx.heap);
}

void an_graph_free(an_graph *graph) {
    if (!graph) return;
    an_graph_clear(graph);
    an_heap_free(&graph->ctx.heap);
    an_pool_free(graph->ctx.pool);
    an_program_free(graph->program);
    free(graph);
}

static an_code build(an_graph *graph, const an_func *func, const an_runnable_options *options, an_error *error) {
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
    an_watch_start(ctx->pace.watch, an_watch_poll_callback, options->watch);
    graph->program->bounds.watch = ctx->pace.watch;
    graph->reshaped = true;
    fenv_t callers = an_default_float_mode();
    an_code code = an_graph_compile(graph, func);
    fesetenv(&callers);
    return an_watch_result(ctx->pace.watch, code, error);
}

an_code an_graph_new(const an_func *func, const an_runnable_options *options, an_graph **out, an_error *error) {
    *out = NULL;
    an_graph *graph = calloc(1, sizeof *graph);
    if (!graph) return an_no_memory(error);
    an_code code = build(graph, func, options, error);
    if (code == ANNEAL_OK)
        *out = graph;
    else
        an_graph_free(graph);
    return code;
}

an_runnable_info an_graph_describe(const an_graph *graph) {
    const an_cpu_context *ctx = &graph->ctx;
    return (an_runnable_info){.kernels = ctx->kernels->name,
                              .threads = an_pool_size(ctx->pool),
                              .bytes = ctx->heap.bytes + ctx->arena->bytes};
}
