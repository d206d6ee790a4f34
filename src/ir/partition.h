/* partition.h: a run of a function's operations, cut out as a function of its own for another scheduler to take. */
#pragma once

#include "ir/ir.h"

/* Cuts any number of pieces from one function, each at a cost that is linear in the piece. */
typedef struct {
    const an_func *func;
    size_t *uses;
    struct an_cut_value *values; /* by id */
    size_t piece_count;
} an_cutter;

an_code an_cutter_init(an_cutter *cutter, const an_func *func, an_error *error);
void an_cutter_free(an_cutter *cutter);

/* All of it lies in the program that it was cut into. */
typedef struct {
    an_func *func;
    /* The values of the whole function that its inputs and outputs stand for, in order. */
    const an_value **inputs, **outputs;
} an_piece_of_func;

/* Cuts out the operations from `first` up to `end`, which may be NULL, as they act on one row (ir/rows.h). The piece
 * has the constants that they read; long ones still point into the whole. Its inputs and outputs are fp32 or int32,
 * which hold any other type's elements exactly. */
an_code an_cut_row(an_cutter *cutter, const an_op *first, const an_op *end, an_program *into, an_piece_of_func *out,
                   an_error *error);
