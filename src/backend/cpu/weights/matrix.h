/* matrix.h: a weight matrix, packed once into panels (kernels/layout.h).
 *
 * A BF12 panel begins with its own patches, so that they stream in with it. */
#pragma once

#include "base/pool.h"
#include "ir/ir.h"
#include "kernels/kernels.h"

typedef struct an_matrix {
    const an_value *source; /* until it is packed */
    an_format format;
    size_t outputs, inputs;
    size_t k; /* the inputs, padded */
    size_t panels;
    size_t header; /* bytes before a panel's weights */
    size_t stride; /* bytes from one panel to the next */
    uint8_t *data;
    size_t spilled_bytes; /* of patch lists beside `data`; known once it is packed */
    /* An exact head has a coarse copy to scan first. `bounds` has 64 floats for each of its panels: the length of each
     * output's error, then the length of its weights. It is NULL if no bound can be proved. */
    struct an_matrix *scan;
    float *bounds;
    /* The copy holds each column times its gain, and takes each activation divided by it; NULL means ones. */
    const float *scan_gains;
    bool elsewhere; /* another device holds it */
    struct an_matrix *next;
} an_matrix;

/* The lengths in a bound lie between these: squares below the first vanish in fp32, and above the second they overflow.
 */
#define AN_LEAST_LENGTH 1e-15F
#define AN_MOST_LENGTH 1e15F

typedef struct {
    an_patch *spilled; /* the list, if it did not fit here */
    an_patch patches[];
} an_panel_header;

static inline size_t an_matrix_bytes(const an_matrix *matrix) { return matrix->panels * matrix->stride; }

static inline uint8_t *an_panel_weights(const an_matrix *matrix, size_t panel) {
    return matrix->data + panel * matrix->stride + matrix->header;
}

static inline an_panel_header *an_panel_start(const an_matrix *matrix, size_t panel) {
    return (an_panel_header *)(matrix->data + panel * matrix->stride);
}

static inline const an_patch *an_panel_patches(const an_matrix *matrix, size_t panel) {
    if (!matrix->header) return NULL;
    const an_panel_header *header = an_panel_start(matrix, panel);
    return header->spilled ? header->spilled : header->patches;
}

an_encoding an_float_encoding(an_dtype dtype);
/* Whether the value is a constant matrix that can be packed. */
bool an_matrix_supported(const an_value *value, an_error *why_not);
/* Chooses the format and fills in the sizes. `narrowest` is what int4 weights mean for this matrix. */
an_code an_matrix_describe(an_matrix *matrix, const an_value *source, anneal_weights weights, an_encoding narrowest,
                           an_error *error);
void an_matrix_describe_scan(an_matrix *scan, const an_matrix *exact);
/* The bytes to allow for patches that will not fit in their panels, before any is known. */
size_t an_matrix_spill_allowance(const an_matrix *matrix);
/* Whether one encoding of the activations serves both. */
bool an_matrix_same_input(const an_matrix *a, const an_matrix *b);

/* Reads and packs the matrix, and its scan copy, into their zeroed `data`. */
an_code an_matrix_pack(an_matrix *matrix, const an_kernels *kernels, an_pool *pool, an_error *error);
/* Frees what packing allocated beside `data`. */
void an_matrix_release(an_matrix *matrix);
