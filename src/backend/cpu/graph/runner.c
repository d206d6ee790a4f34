/* runner.c: the CPU's table for any function, and a graph's life. */
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/cpu/graph/graph.h"
#include "base/float_mode.h"
#include "base/machine.h"

static bool supports(const an_op *op, an_error *why_not) {
    if (op->kind == AN_OP_CONST || an_op_is(op->kind, AN_CONSTEXPR)) return true;
    if (!an_handler_for(op)) {
        an_error_set(why_not, ANNEAL_UNSUPPORTED, "it has no kernel for it");
        return false;
    }
    return op->kind != AN_OP_LSTM || an_lstm_supported(op, why_not);
}

static void free_state(an_graph *graph, an_state *state) {
    for (size_t i = 0; i < graph->func->input_count; i++) an_heap_give(&graph->heap, state[i].chunk);
    free(state);
}

static void trim(an_graph *graph) {
    an_graph_clear(graph);
    an_heap_trim(&graph->heap);
    an_heap_trim(&graph->heap); /* the first spares what was in demand */
}

static void destroy(an_graph *graph) {
    if (!graph) return;
    an_graph_clear(graph);
    an_heap_free(&graph->heap);
    an_pool_free(graph->pool);
    an_program_free(graph->program);
    free(graph);
}

static an_code build(an_graph *graph, const an_func *func, const an_runner_options *options, an_error *error) {
    graph->error = error;
    graph->heap.limit = options->memory_limit ? options->memory_limit : an_machine_memory();
    graph->heap.passed_limit = options->passed_limit;
    graph->program = an_program_new();
    if (!graph->program) return an_no_memory(error);
    AN_TRY(an_cpu_kernels(&graph->kernels, error));
    AN_TRY(an_pool_new(options->threads ? options->threads : an_machine_threads(), &graph->pool, error));
    graph->pace.watch = an_pool_watch(graph->pool);
    an_watch_start(graph->pace.watch, an_look_at, options->watch);
    graph->program->bounds.watch = graph->pace.watch;
    graph->reshaped = true;
    fenv_t callers = an_default_float_mode();
    an_code code = an_graph_compile(graph, func);
    fesetenv(&callers);
    return an_watch_result(graph->pace.watch, code, error);
}

static an_code compile(const an_func *func, const an_runner_options *options, an_graph **out, an_error *error) {
    *out = calloc(1, sizeof **out);
    an_code code = *out ? build(*out, func, options, error) : an_no_memory(error);
    if (code == ANNEAL_OK) return code;
    destroy(*out);
    *out = NULL;
    return code;
}

static an_runnable_info describe(const an_graph *graph) {
    return (an_runnable_info){graph->kernels->name, an_pool_size(graph->pool),
                              graph->heap.bytes + graph->program->arena.bytes, NULL};
}

const an_runner an_cpu_runner = {supports, compile, an_graph_evaluate, free_state, trim, describe, destroy};
