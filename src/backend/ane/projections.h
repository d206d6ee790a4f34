/* projections.h: matrices as 1x1 convolutions, the form that the most devices are known to run. Each of a call's lanes
 * carries one row: a token of a prompt, of a draft or of another request. */
#pragma once

#include "backend/ane/device.h"

enum { AN_LANES = 128 }; /* they cost little more than one, and more gain nothing */

typedef struct {
    size_t inputs, outputs;
    /* Until it is loaded: the weights, and what two lanes of a test pattern should give */
    uint16_t *halves;
    float *expected;
    float gain;    /* the weights were multiplied by this power of two */
    float longest; /* the length of their longest row, after that */
    an_ane_program *program;
    size_t function;
} an_projection;

/* Takes fp32 weights [outputs, inputs], and overwrites them. */
an_code an_projection_set(an_projection *projection, float *weights, an_error *error);
/* Loads them as one program, and checks each against the CPU. The first one's `program` is then to be unloaded, even
 * after a failure. */
an_code an_projections_load(const an_ane_route *route, bool old_dialect, an_projection *projections, size_t count,
                            an_error *error);
/* Frees what an_projection_set allocated. */
void an_projection_forget(an_projection *projection);

/* out[row] = weights * x[row], for up to AN_LANES rows. */
an_code an_project(const an_projection *projection, const float *x, size_t rows, float *out, an_error *error);
