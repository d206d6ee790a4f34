/* lint.h: what is wrong with a program, and what the Neural Engine would make of it. */
#pragma once

#include "ir/diagnostics.h"

typedef struct {
    int chip;  /* 1 to 5 for M1 to M5; 0 means any of them */
    int macos; /* the major version; 0 means any */
    /* anneal itself makes the calls: it lays out surfaces, merges weights and retries, so rules about those do not
     * apply. */
    bool managed;
} an_target;

/* Faults on any backend: types, shapes, sizes past anneal's limits, and constants that are not finite. Says whether the
 * function verifies and is within the limits, as what follows needs. If the program's watch stops, the list means
 * nothing. */
bool an_lint_general(const an_func *func, an_diagnostics *list);

/* The Neural Engine's constraints on one function, and on a program as a whole. */
void an_lint_ane(const an_func *func, an_target target, an_diagnostics *list);
void an_lint_ane_program(const an_program *program, an_target target, an_diagnostics *list);
/* All of the above, on every function. */
void an_lint_program(const an_program *program, an_target target, an_diagnostics *list);
/* Those on one operation that can be judged without reading weights. */
void an_lint_ane_op(const an_func *func, const an_op *op, an_target target, an_diagnostics *list);

/* Whether the Neural Engine would take this operation. */
bool an_ane_takes(const an_func *func, const an_op *op, an_target target, an_error *why_not);

/* Whether a rule for the chips up to this one, or for this macOS and later, concerns the target. */
static inline bool an_chip_up_to(an_target target, int chip) { return target.chip <= chip; }
static inline bool an_macos_from(an_target target, int version) { return !target.macos || target.macos >= version; }
