/* program.h: a compiled program, and evaluating it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "api/compile.h"
#include "api/ports.h"
#include "backend/backend.h"

struct anneal_program {
    anneal_program_info info;
    an_arena arena; /* what `info` points to, and the arrays below */
    const an_backend *backend;
    an_runnable *runnable;
    size_t *slots; /* for each of info's inputs, its place among the function's, which include the states */
    atomic_uint cancellations;
    pthread_mutex_t lock; /* for the runnable and what follows */
    an_tensor *inputs, *outputs;
    an_state *state;
};

/* Checks the tensors and evaluates, holding the lock. It fills in the evaluation's `inputs` and `outputs`, so `deliver`
 * finds the results in `program->outputs`. */
an_code an_program_run(anneal_program *program, const anneal_tensor *inputs, size_t count, an_evaluation evaluation,
                       an_error *error);
/* Returns a state to zeros. */
void an_program_reset_state(anneal_program *program, an_state **state);
/* The bytes that the backend holds for it; with `trim`, after freeing what it kept for the next evaluation. */
uint64_t an_program_bytes(anneal_program *program, bool trim);
