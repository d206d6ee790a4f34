/* node.h: what a CPU operation is, and one use of it in a function.
 *
 * Operations work on views. A transpose or a slice only changes strides, and each node writes the layout that suits it:
 * a convolution leaves its channels last, and the next one finds them so. */
#pragma once

#include "backend/cpu/ops/core/cell.h"
#include "ir/builder.h"
#include "ir/geometry.h"

typedef struct an_cpu_node an_cpu_node;

/* How much of the rounding to a result's declared type an operation does itself. an_cpu_node_run does the rest. */
typedef enum {
    AN_ROUNDS_LATER,       /* none of it */
    AN_ROUNDS_FP16_ITSELF, /* its kernels round to fp16 as they store */
    AN_ROUNDS_NOTHING,     /* nothing is left to do: it only moves elements, or rounds to every type itself */
} an_cpu_rounding;

/* A row of the table of operations. Only `run` is needed, or `lower` in its place.
 *
 * Every loop that a tensor's size can make long must count its work on the watch. Once that has stopped, any tensor may
 * hold anything, and the result is not looked at. */
typedef struct {
    /* Refuses, with a reason, some uses that the IR allows. NULL takes them all. */
    bool (*supports)(const an_op *op, an_error *why_not);
    /* Spells the operation in others before anything is compiled, and gives the value that stands for its result. */
    an_value *(*lower)(an_builder *builder, const an_op *op);
    size_t plan_size;
    /* Called once. It may pack a constant, and then calls an_cpu_node_take_constant. */
    an_code (*compile)(an_cpu_context *ctx, an_cpu_node *node);
    /* Called when sizes or strides may have changed. The results are row-major unless it lays them out otherwise. */
    an_code (*prepare)(an_cpu_context *ctx, an_cpu_node *node);
    /* Not called if every result is empty, nor is `prepare`. an_context_scratch gives it working memory. */
    an_code (*run)(an_cpu_context *ctx, an_cpu_node *node);
    bool allocates; /* `run` gives the results their memory, with an_cell_allocate or an_cell_share */
    bool fuses;     /* one node may hold a tree of such operations */
    an_cpu_rounding rounding;
} an_cpu_op;

enum { AN_MOST_FUSED = 8 };

struct an_cpu_node {
    const an_op *op;
    const an_cpu_op *impl;
    const an_op *fused[AN_MOST_FUSED]; /* in order, ending with `op` */
    size_t fused_count;
    void *plan;       /* `plan_size` bytes, zeroed at first */
    an_cell *results; /* one for each of the operation's */
    an_cell **reads;
    size_t read_count;
    an_cell **dying; /* those whose last reader it is, and its results that have none */
    size_t dying_count;
    bool sized_at_run_time; /* computed elements decide its sizes, so it is prepared for every evaluation */
    bool empty;             /* it has results, and none has an element */
};

/* Says that the node does not read a constant while it runs, having packed it. */
void an_cpu_node_take_constant(an_cpu_node *node, const an_cell *cell);
/* Whether no later node reads the cell. */
bool an_cpu_node_reads_last(const an_cpu_node *node, const an_cell *cell);

/* The results' views must already have their sizes. */
an_code an_cpu_node_prepare(an_cpu_context *ctx, an_cpu_node *node);
/* Gives the results their memory, computes them and rounds them. */
an_code an_cpu_node_run(an_cpu_context *ctx, an_cpu_node *node);
