/* map_program.h: a tree of elementwise operations as a short list of calls of the `map` kernel. */
#pragma once

#include "backend/cpu/ops/core/node.h"

enum {
    AN_MAP_MOST_STEPS = 6 * AN_MOST_FUSED,
    AN_MAP_MOST_LEAVES = 5 * AN_MOST_FUSED,
    AN_MAP_REGISTERS = AN_MOST_FUSED + 2
};

typedef struct {
    enum { AN_FROM_NOWHERE, AN_FROM_NUMBER, AN_FROM_LEAF, AN_FROM_REGISTER } from;
    uint32_t bits; /* the number's, or an index */
} an_map_source;

typedef struct {
    an_map_op op;
    an_map_source in[3];
    uint32_t out; /* a register; the last step writes the result instead */
    bool round_fp16, round_bf16;
} an_map_step;

/* A tensor that the tree reads. */
typedef struct {
    const an_cell *cell;
    int axis; /* the one that a vector runs along, or -1 if it broadcasts in the usual way */
} an_map_leaf;

typedef struct {
    an_map_step steps[AN_MAP_MOST_STEPS];
    an_map_leaf leaves[AN_MAP_MOST_LEAVES];
    size_t step_count, leaf_count;
} an_map_program;

/* Whether there is a rule for the operation, on its kind of number. */
bool an_map_program_supports(const an_op *op, an_error *why_not);
void an_map_program_build(const an_cpu_context *ctx, const an_cpu_node *node, an_map_program *out);
