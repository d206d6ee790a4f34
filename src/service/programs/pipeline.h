/* pipeline.h: leases in a chain, with the tensors between them kept on the server.
 *
 * A tensor is known by a pipeline input's name, or as STEP.OUTPUT. */
#pragma once

#include "service/programs/program_types.h"

enum { AN_MOST_STEPS = 256 };

/* Feeds one input of a step from the tensor named `from`. */
typedef struct {
    const char *input; /* of the step's function; NULL for the declared order */
    const char *from;
} an_pipeline_wire;

/* It has exactly one of `kernel_id`, `model` and `source.text`. */
typedef struct {
    const char *name; /* NULL for its position, from 0 */
    const char *kernel_id, *model;
    an_program_source source;
    an_pipeline_wire *wires;
    size_t wire_count;

    /* Filled in when it has run */
    char backend[128];
    double seconds;
} an_pipeline_step;

typedef struct {
    an_items inputs;
    an_pipeline_step *steps;
    size_t step_count;
    const char **outputs; /* NULL for all those of the last step */
    size_t output_count;
} an_pipeline;

/* Finds every lease and checks every wire before any step runs. Each step is admitted alone. */
an_code an_pipeline_run(an_call *call, an_pipeline *pipeline, an_items *outputs);
