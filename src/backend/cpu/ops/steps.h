/* steps.h: a tree of elementwise operations as a short list of kernel calls, to be run on a stretch at a time. */
#pragma once

#include "backend/cpu/graph/graph.h"

enum { AN_MOST_STEPS = 6 * AN_MOST_FUSED, AN_MOST_LEAVES = 5 * AN_MOST_FUSED, AN_REGISTERS = AN_MOST_FUSED + 2 };

typedef struct {
    enum { AN_FROM_NOWHERE, AN_FROM_NUMBER, AN_FROM_LEAF, AN_FROM_REGISTER } from;
    uint32_t bits; /* the number's, or an index */
} an_source;

typedef struct {
    an_map_op op;
    an_source in[3];
    uint32_t out; /* a register; the last step writes the result instead */
    bool round, round_bf16;
} an_map_step;

typedef struct {
    const an_cell *cell;
    int axis; /* the one that a vector runs along, or -1 if it broadcasts in the usual way */
} an_leaf;

typedef struct {
    an_map_step steps[AN_MOST_STEPS];
    an_leaf leaves[AN_MOST_LEAVES];
    size_t step_count, leaf_count;
} an_steps;

void an_list_steps(const an_graph *graph, const an_node *node, an_steps *out);
