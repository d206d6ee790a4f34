/* program.h: what anneal_program's functions share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "backend/choices.h"
#include "ir/diagnostics.h"

struct anneal_program {
    anneal_program_info info;
    an_arena arena; /* what `info` points to, and the arrays below */
    const an_runner *runner;
    an_runnable *runnable;
    size_t *slots; /* for each of info's inputs, its place among the function's, which include the states */
    atomic_uint cancellations;
    pthread_mutex_t lock; /* for the runnable and what follows */
    an_tensor *inputs, *outputs;
    an_state *state;
};

/* A program on its way through the gate. Start from {0}, and fill in the first five. */
typedef struct {
    anneal_program_options options;
    an_choices choices;
    an_program *source;
    an_diagnostics reading;
    an_func *func;          /* NULL for the one that the options name */
    an_diagnostics linting; /* for the backend last tried */
    an_bounds bounds;       /* for the next of the calls below */
} an_compilation;

/* Fills in `source` and `reading`. The weights must outlive the compilation. */
an_code an_compilation_parse(an_compilation *c, const char *text, size_t length, const anneal_weight_file *weights,
                             size_t weight_count, an_error *error);
/* Compiles on the first backend that takes it. It may be called again with other choices or another function. */
an_code an_compilation_run(an_compilation *c, anneal_program **out, an_error *error);
void an_compilation_free(an_compilation *c);

/* Checks the tensors and evaluates, holding the lock. It fills in the evaluation's `inputs` and `outputs`, so `deliver`
 * finds the results in `program->outputs`. */
an_code an_program_run(anneal_program *program, const anneal_tensor *inputs, size_t count, an_evaluation evaluation,
                       an_error *error);
/* Returns a state to zeros. */
void an_program_forget(anneal_program *program, an_state **state);
/* The bytes that the backend holds for it; with `trim`, after freeing what it kept for the next evaluation. */
uint64_t an_program_bytes(anneal_program *program, bool trim);

an_dtype an_dtype_from_public(anneal_dtype dtype);
/* Only for the types that have a public name. */
anneal_dtype an_dtype_to_public(an_dtype dtype);

an_type an_type_of_port(const anneal_port *port);
/* For an input that nobody gave: its default shape, if it has one, and elements that suit most programs. */
bool an_usual_type(const anneal_port *port, an_type *out);
void an_invent_elements(const an_type *type, void *data);

/* Fills in the ports, and makes room for the tensors of an evaluation. False if memory ran out. */
bool an_describe_ports(anneal_program *program, const an_func *func);
/* Checks a caller's tensors against the ports, and puts them in `program->inputs`. */
an_code an_bind_inputs(anneal_program *program, const anneal_tensor *given, size_t count, an_error *error);
/* The same check for tensors that need not exist yet: they have no data, and -1 for a size that is not known. It needs
 * no lock. */
an_code an_check_inputs(const anneal_program *program, const anneal_tensor *given, size_t count, an_error *error);
