/* elementwise.c: runs a tree of elementwise operations on stretches that stay in the first-level cache. */
#include "backend/cpu/ops/core/convert.h"
#include "backend/cpu/ops/core/nest.h"
#include "backend/cpu/ops/core/parallel.h"
#include "backend/cpu/ops/map_program.h"

enum { STRETCH = 512 };

/* How the tree reads one of its leaves. */
typedef struct {
    an_map_leaf leaf;
    an_nest loops; /* over it, in the order of the result's memory */
    enum { ONE, IN_ORDER, SCATTERED } lies;
} feed;

typedef struct {
    const an_tensor_kernels *kernels;
    an_map_step *steps;
    feed *feeds;
    size_t step_count, feed_count, count;
    float *out;
} tree;

static an_code compile(an_cpu_context *ctx, an_cpu_node *node) {
    an_map_program program;
    an_map_program_build(ctx, node, &program);
    tree *t = node->plan;
    *t = (tree){.kernels = ctx->kernels->tensor, .step_count = program.step_count, .feed_count = program.leaf_count};
    t->steps = an_context_alloc(ctx, t->step_count, sizeof *t->steps);
    t->feeds = an_context_alloc(ctx, t->feed_count, sizeof *t->feeds);
    if (!t->steps || !t->feeds) return ANNEAL_NO_MEMORY;
    memcpy(t->steps, program.steps, t->step_count * sizeof *t->steps);
    for (size_t i = 0; i < t->feed_count; i++) t->feeds[i].leaf = program.leaves[i];
    return ANNEAL_OK;
}

/* The leaf, broadcast to the result's sizes. */
static an_view spread(const an_map_leaf *leaf, const an_view *out) {
    an_view view = leaf->cell->view;
    if (leaf->axis >= 0)
        for (int i = leaf->axis + 1; i < out->rank; i++) view.dims[view.rank++] = 1;
    return an_view_broadcast(&view, out);
}

/* The result takes the layout of the first operand that is as large. */
static an_code prepare(an_cpu_context *ctx, an_cpu_node *node) {
    (void)ctx;
    tree *t = node->plan;
    an_view *out = &node->results->view;
    an_view model = *out;
    t->count = an_view_count(out);
    for (size_t i = t->feed_count; i-- > 0;)
        if (an_view_count(&t->feeds[i].leaf.cell->view) == t->count) model = spread(&t->feeds[i].leaf, out);
    int order[AN_VIEW_RANK];
    an_view_order(&model, order);
    an_view_lay_out(out, order);
    for (feed *f = t->feeds; f < t->feeds + t->feed_count; f++) {
        an_view view = spread(&f->leaf, out);
        f->loops.depth = 0;
        for (int i = 0; i < out->rank; i++) an_nest_add(&f->loops, view.dims[order[i]], view.strides[order[i]], 0, 0);
        f->lies = SCATTERED;
        if (f->loops.depth == 0 || (f->loops.depth == 1 && f->loops.strides[0][0] == 0)) f->lies = ONE;
        if (f->loops.depth == 1 && f->loops.strides[0][0] == 1) f->lies = IN_ORDER;
    }
    return ANNEAL_OK;
}

static an_map_input fetch(const tree *t, const feed *f, size_t start, size_t count, float *spare) {
    const float *at = f->leaf.cell->view.at;
    if (f->lies != SCATTERED) return (an_map_input){f->lies == ONE ? at : at + start, f->lies == ONE};
    an_nest_gather(t->kernels, &f->loops, at, start, count, spare);
    return (an_map_input){spare, false};
}

static void run_stretches(void *context, size_t stretch, size_t end, an_pace pace) {
    (void)pace;
    const tree *t = context;
    _Alignas(64) float registers[AN_MAP_REGISTERS][STRETCH], spare[3][STRETCH];
    for (; stretch < end; stretch++) {
        size_t start = stretch * STRETCH, count = an_min(STRETCH, t->count - start);
        for (const an_map_step *step = t->steps, *last = step + t->step_count - 1; step <= last; step++) {
            an_map_input in[3] = {0};
            for (size_t i = 0; i < 3; i++) {
                const an_map_source *source = &step->in[i];
                if (source->from == AN_FROM_NUMBER) in[i] = (an_map_input){&source->bits, true};
                if (source->from == AN_FROM_REGISTER) in[i].at = registers[source->bits];
                if (source->from == AN_FROM_LEAF) in[i] = fetch(t, &t->feeds[source->bits], start, count, spare[i]);
            }
            float *out = step == last ? t->out + start : registers[step->out];
            t->kernels->map(step->op, out, in, count, step->round_fp16);
            if (step->round_bf16) an_convert_round_bf16(out, count);
        }
    }
}

/* An operand that nothing else will read, and that lies as the result does, is overwritten while it is in the cache. */
static const an_cell *spent_operand(const an_cpu_node *node, const tree *t) {
    for (const feed *f = t->feeds; f < t->feeds + t->feed_count; f++) {
        const an_cell *cell = f->leaf.cell;
        if (f->lies != IN_ORDER || !cell->chunk || cell->chunk->users != 1 || !an_cpu_node_reads_last(node, cell))
            continue;
        bool read_otherwise = false;
        for (size_t j = 0; j < t->feed_count; j++)
            read_otherwise |= t->feeds[j].leaf.cell == cell && t->feeds[j].lies != IN_ORDER;
        if (!read_otherwise) return cell;
    }
    return NULL;
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    tree *t = node->plan;
    an_cell *out = node->results;
    const an_cell *spent = spent_operand(node, t);
    if (spent)
        an_cell_share(out, spent, 0);
    else
        AN_TRY(an_cell_allocate(ctx, out));
    t->out = out->view.at;
    an_parallel_for(ctx->pool, an_ceil_div(t->count, STRETCH), STRETCH * t->step_count, run_stretches, t);
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_elementwise = {
    .supports = an_map_program_supports,
    .plan_size = sizeof(tree),
    .compile = compile,
    .prepare = prepare,
    .run = run,
    .allocates = true,
    .fuses = true,
    .rounding = AN_ROUNDS_NOTHING,
};
