/* pack.h: from a file, or from memory, to one panel.
 *
 * Rows pass through a small buffer that stays in cache, so the packed copy is the only one that is ever resident. */
#pragma once

#include "backend/cpu/weights/panels.h"

/* A matrix as it is stored. Each part has a row for each output, and each row begins on a whole byte. */
typedef struct {
    const char *name;
    an_dtype dtype; /* of the elements: floats, or codes that the panels keep */
    an_data elements;
    /* With codes: one of the format's `scale_type` for each group. Only an affine format has biases. Panels hold codes
     * without a sign, so a signed one is raised by half its range, and the biases must allow for that. */
    an_data scales, biases;
} an_pack_source;

/* One thread's means of packing a matrix. */
typedef struct {
    const an_matrix *matrix;
    const an_pack_source *source;
    const an_pack_kernels *kernels;
    uint8_t *scratch; /* an_pack_scratch_bytes, aligned to a cache line */
    /* The last panel's patches if its header could not hold them. They lie in the scratch memory. */
    const an_patch *spill;
    size_t spill_count;
    bool unbounded; /* some length of the scan copy is too large for a bound */
} an_packer;

size_t an_pack_scratch_bytes(const an_matrix *matrix);
/* Writes the panel of the matrix, and that of any scan copy. */
an_code an_pack_panel(an_packer *packer, size_t panel, an_error *error);
/* Must follow the last panel. It fails if a file was rewritten while the panels were read. */
an_code an_pack_check_source(const an_pack_source *source, an_error *error);
