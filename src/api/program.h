/* program.h: what anneal_program's functions share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "backend/runner.h"

struct anneal_program {
    anneal_program_info info;
    an_arena arena; /* what `info` points to, and the arrays below */
    const an_runner *runner;
    an_runnable *runnable;
    size_t *slots; /* for each of info's inputs, its place among the function's, which include the states */
    atomic_uint cancellations;
    pthread_mutex_t lock; /* for the runnable and what follows */
    an_tensor *inputs, *outputs;
};

an_dtype an_dtype_from_public(anneal_dtype dtype);
/* Only for the types that have a public name. */
anneal_dtype an_dtype_to_public(an_dtype dtype);

/* Fills in the ports, and makes room for the tensors of an evaluation. False if memory ran out. */
bool an_describe_ports(anneal_program *program, const an_func *func);
/* Checks a caller's tensors against the ports, and puts them in `program->inputs`. */
an_code an_bind_inputs(anneal_program *program, const anneal_tensor *given, size_t count, an_error *error);
