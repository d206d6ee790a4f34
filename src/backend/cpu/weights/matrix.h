/* matrix.h: a weight matrix's life: choosing its format, packing it once, and letting it go. */
#pragma once

#include "backend/cpu/weights/panels.h"
#include "base/pool.h"

/* Whether the value is a constant matrix that can be packed. */
bool an_matrix_supported(const an_value *value, an_error *why_not);
/* Chooses the format and fills in the sizes. `narrowest` is what int4 weights mean for this matrix. */
an_code an_matrix_describe(an_matrix *matrix, const an_value *source, anneal_weights weights, an_encoding narrowest,
                           an_error *error);
/* Fills in the sizes for a format that the caller has chosen. Such a matrix is packed with an_pack_panel. */
void an_matrix_describe_as(an_matrix *matrix, size_t outputs, size_t inputs, an_weight_format format);
void an_matrix_describe_scan(an_matrix *scan, const an_matrix *exact);
/* The bytes to allow for patches that will not fit in their panels, before any is known. */
size_t an_matrix_spill_allowance(const an_matrix *matrix);
/* Whether one encoding of the activations serves both. */
bool an_matrix_same_input(const an_matrix *a, const an_matrix *b);

/* Reads and packs the matrix, and its scan copy, into their zeroed `data`. */
an_code an_matrix_pack(an_matrix *matrix, const an_kernels *kernels, an_pool *pool, an_error *error);
/* Frees what packing allocated beside `data`. */
void an_matrix_release(an_matrix *matrix);
