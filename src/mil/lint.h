/* lint.h: what is wrong with a program, and what the Neural Engine would make of it. */
#pragma once

#include "ir/diagnostics.h"

typedef struct {
    int chip;  /* 1 to 5 for M1 to M5; 0 means any of them */
    int macos; /* the major version; 0 means any */
} an_target;

/* Faults on any backend: types, shapes, and constants that are not finite. */
void an_lint_general(const an_func *func, an_diagnostics *list);
/* The Neural Engine's constraints on the program's functions that verify; only on `func` if it is not NULL. */
void an_lint_ane(const an_program *program, const an_func *func, an_target target, an_diagnostics *list);
/* Whether the Neural Engine would take this operation of a verified function. */
bool an_ane_takes(const an_op *op, an_target target, an_error *why_not);
