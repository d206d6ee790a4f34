/* panels.h: how a packed matrix lies in memory. kernels/layout.h draws one panel's weights.
 *
 *   data      [header][weights] [header][weights] ...    a panel every `stride` bytes
 *   spilled   [patches][patches] ...                     the lists that are too long for their headers
 *
 * Only BF12 has headers. They hold a panel's patches, so that those stream in with it. The bytes hold no pointer. */
#pragma once

#include "ir/ir.h"
#include "kernels/kernels.h"

typedef struct an_matrix {
    const an_value *source; /* until it is packed */
    an_weight_format format;
    size_t outputs, inputs;
    size_t k; /* the inputs, padded */
    size_t panels;
    size_t header; /* bytes before a panel's weights */
    size_t stride; /* bytes from one panel to the next */
    uint8_t *data;
    an_patch *spilled;
    size_t spilled_bytes; /* known once it is packed */
    /* An exact head has a coarse copy to scan first. `bounds` has 64 floats for each of its panels: the length of each
     * output's error, then the length of its weights. It is NULL if no bound can be proved. */
    struct an_matrix *scan;
    float *bounds;
    /* The copy holds each column times its gain, and takes each activation divided by it; NULL means ones. */
    const float *scan_gains;
    bool offloaded; /* another device holds it */
    struct an_matrix *next;
} an_matrix;

/* The lengths in a bound lie between these, since the squares of others vanish or overflow in fp32. */
#define AN_LEAST_LENGTH 1e-15F
#define AN_MOST_LENGTH 1e15F

typedef struct {
    uint64_t spilled_at; /* 0 if the list follows; otherwise one more than its index in `spilled` */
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
    return header->spilled_at ? matrix->spilled + (header->spilled_at - 1) : header->patches;
}

static inline an_encoding an_float_encoding(an_dtype dtype) {
    if (dtype == AN_BF16) return AN_W_BF16;
    return dtype == AN_FP16 ? AN_W_F16 : AN_W_F32;
}

/* For codes of 2 to 6 bits, or 8. */
static inline an_encoding an_integer_encoding(size_t bits) {
    return bits == 8 ? AN_W_Q8 : (an_encoding)(AN_W_Q2 + bits - 2);
}
