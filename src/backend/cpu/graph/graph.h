/* graph.h: any function on the CPU, as a list of nodes that run in order.
 *
 * This folder only schedules: it decides what is fused, when a tensor's memory is let go, and when sizes are inferred
 * again. The operations themselves are in ../ops. */
#pragma once

#include "backend/cpu/ops/core/node.h"
#include "backend/evaluation.h"

/* What one state holds between evaluations. A pointer to a state is to an array of these, one for each input. */
struct an_state {
    an_heap_chunk *chunk; /* NULL if the state was last given a constant */
    float *at;            /* NULL stands for zeros */
};

typedef struct an_runnable {
    an_cpu_context ctx;
    an_program *program; /* it holds the function, the cells and the plans */
    an_func *func;
    an_cpu_node *nodes;
    size_t node_count;
    an_type *inferred; /* room for any operation's results */
    bool reshaped;     /* every node from here on must be prepared */
} an_graph;

static inline an_cell *an_graph_cell(const an_graph *graph, const an_value *value) {
    return graph->ctx.cells[value->id];
}
