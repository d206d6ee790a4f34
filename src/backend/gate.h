/* gate.h: the one way from a function to something that runs. */
#pragma once

#include "backend/backend.h"
#include "ir/diagnostics.h"

typedef struct {
    const char *name;                   /* of the backend. With "ane" the Neural Engine's rules apply. */
    const an_backend *backend;          /* NULL if it cannot run here: the function is then only linted */
    const an_compile_options *language; /* for a language model, and otherwise NULL */
    an_runner_options runner;           /* for any other function */
    bool measure_only;                  /* for a language model: fills `info`, and compiles nothing */
} an_gate_request;

/* One of them, as the request asked. */
typedef struct {
    an_exec *exec;
    an_exec_info info;
    an_runnable *runnable;
} an_compiled;

/* Lints and validates the function, improves it in place, checks that the backend takes every operation, and compiles
 * it. What lint finds is added to `list`, and an error that is already there stops it too. The bounds of the function's
 * program hold throughout. */
an_code an_gate(an_func *func, const an_gate_request *request, an_diagnostics *list, an_compiled *out, an_error *error);

/* The same for a language model, whose warnings nobody could act on. */
an_code an_gate_compile(an_func *func, const an_backend *backend, const an_compile_options *options, an_exec **out,
                        an_error *error);

/* The same, but it only says what the backend would hold. */
an_code an_gate_measure(an_func *func, const an_backend *backend, const an_compile_options *options, an_exec_info *out,
                        an_error *error);

/* fold.c: replaces operations on constants with their results, as the CPU computes them, within a budget. */
an_code an_pass_fold(an_func *func, an_error *error);
