/* graph.h: any function on the CPU, as nodes that work on views.
 *
 * A transpose or a slice only changes strides, and each node writes the layout that suits it: a convolution leaves its
 * channels last, and the next one finds them so. An fp16 tensor is held as floats that fp16 can express. */
#pragma once

#include "backend/cpu/ops/heap.h"
#include "backend/cpu/ops/view.h"
#include "backend/runner.h"
#include "ir/geometry.h"
#include "kernels/kernels.h"

typedef struct an_runnable an_graph;
typedef struct an_node an_node;

/* A value at run time. The value's own type has the present sizes. */
typedef struct {
    an_value *value;
    an_type declared;
    an_view view;
    an_chunk *chunk; /* NULL for a constant */
    /* A constant as some node has packed it, for others that would pack it alike */
    const void *packed;
    int64_t packing;
} an_cell;

/* Each of these fails with `graph->error` set. Only `run` is needed. Every loop that a tensor's size can make long must
 * count its work on the watch; once that has stopped, any tensor may hold anything, and the result is not looked at. */
typedef struct {
    size_t plan_size;
    /* Once. It may an_take_constant. */
    an_code (*compile)(an_graph *graph, an_node *node);
    /* When sizes or strides may have changed. The results are row-major unless it lays them out otherwise. */
    an_code (*prepare)(an_graph *graph, an_node *node);
    /* Not called if every result is empty, nor is `prepare`. */
    an_code (*run)(an_graph *graph, an_node *node);
    bool finds_memory; /* `run` gives the results their memory, with an_allocate or an_share */
} an_handler;

enum { AN_MOST_FUSED = 8 };

struct an_node {
    const an_op *op;
    const an_op *fused[AN_MOST_FUSED]; /* in order, ending with `op` */
    size_t fused_count;
    const an_handler *handler;
    void *plan;               /* zeroed at first */
    an_cell **reads, **dying; /* those whose last reader it is, and its results that have none */
    size_t read_count, dying_count;
    bool sized_at_run_time, empty;
};

/* A pointer to a state is to an array of these, one for each input of the function. */
struct an_state {
    an_chunk *chunk;
    float *at;
};

struct an_runnable {
    an_program *program;
    an_func *func;
    const an_kernels *kernels;
    an_pool *pool;
    an_pace pace; /* the pool's watch, for the calling thread */
    an_heap heap;
    an_cell **cells; /* by id */
    an_node *nodes;
    size_t node_count;
    an_type *inferred; /* room for any operation's results */
    an_chunk *scratch; /* a list */
    bool reshaped;     /* every node from here on must be prepared */
    an_error *error;
};

/* ---- cell.c ---- */

/* NULL if the argument is absent. */
an_cell *an_cell_of(const an_graph *graph, const an_op *op, const char *name);
static inline an_cell *an_result(const an_graph *graph, const an_node *node, size_t i) {
    return graph->cells[node->op->results[i].id];
}
static inline bool an_is_half(const an_cell *cell) { return cell->declared.dtype == AN_FP16; }
static inline bool an_is_float(const an_cell *cell) { return an_dtype_is_float(cell->declared.dtype); }
/* Row-major, with no memory yet. */
an_view an_view_of(const an_type *type);
/* One element, as often as `like` has elements. */
an_view an_repeated(const void *element, const an_view *like);

an_code an_allocate(an_graph *graph, an_cell *cell);
void an_share(an_cell *cell, const an_cell *source, ptrdiff_t offset);
void an_release(an_graph *graph, an_cell *cell);

/* The rest give NULL on failure. Zeroed memory that lasts as long as the graph. */
void *an_graph_alloc(an_graph *graph, size_t count, size_t size);
/* Memory for `count` elements that lasts until the node has run, or been compiled. */
float *an_scratch(an_graph *graph, size_t count);
void an_release_scratch(an_graph *graph);
/* The view's elements as an_view_lay_out would place them: where they are, or in scratch memory. */
const float *an_laid_out(an_graph *graph, const an_view *view, const int *order);
/* An argument's elements in row-major order. An absent one gives NULL, which is no failure. */
an_code an_dense_arg(an_graph *graph, const an_op *op, const char *name, const float **out);

static inline void an_copy(const an_graph *graph, an_view to, an_view from) {
    an_view_copy(graph->kernels->tensor, graph->pool, &to, &from);
}
/* out = f(a, b) on runs of elements; `b` may be NULL. */
void an_map(const an_graph *graph, an_pace pace, an_map_op op, float *out, const float *a, const float *b,
            size_t count);
/* Rounds a dense result to fp16, or wraps it to a short integer, if that is its type. */
void an_narrow(const an_graph *graph, const an_cell *cell);

/* ---- transfer.c: between MIL's element types and 32 bits ---- */

void an_widen(const an_graph *graph, float *to, an_dtype dtype, const void *from, size_t count);
void an_shrink(const an_graph *graph, void *to, an_dtype dtype, const float *from, size_t count);
/* To the nearest bf16, ties to even, in place. */
void an_round_to_bf16(float *x, size_t count);
/* A constant's elements, in scratch memory or for good. */
an_code an_read_constant(an_graph *graph, const an_cell *cell, bool keep, an_view *out);

/* ---- compile.c, evaluate.c ---- */

/* Says that the node does not read a constant while it runs, having packed it. */
void an_take_constant(an_node *node, const an_cell *cell);
const an_handler *an_handler_for(const an_op *op);
an_code an_graph_compile(an_graph *graph, const an_func *func);
an_code an_graph_evaluate(an_graph *graph, const an_evaluation *evaluation, an_error *error);
/* Lets go of every tensor but the states. */
void an_graph_clear(an_graph *graph);

/* ---- Handlers ---- */

extern const an_handler an_elementwise;                                                           /* elementwise.c */
extern const an_handler an_reshaping, an_transposing, an_slicing, an_splitting, an_writing_state; /* views.c */
extern const an_handler an_joining, an_padding, an_tiling, an_updating, an_filling, an_measuring,
    an_ranging;                                                                   /* moves.c */
extern const an_handler an_gathering;                                             /* gather.c */
extern const an_handler an_normalising, an_reducing, an_accumulating, an_ranking; /* rows.c */
extern const an_handler an_multiplying;                                           /* matmul.c */
extern const an_handler an_convolving, an_deconvolving;                           /* conv.c */
extern const an_handler an_pooling, an_upsampling;                                /* image.c */
extern const an_handler an_recurring;                                             /* lstm.c */

/* Fills all of `whole` but the box that begins at `before` and has the sizes of `inner`, and gives that box. */
an_view an_fill_border(const an_graph *graph, an_view whole, const int64_t *before, const an_view *inner,
                       const void *element);
/* Whether lstm's activations are all among those that it runs. */
bool an_lstm_supported(const an_op *op, an_error *why_not);
