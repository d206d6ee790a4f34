/* matmul.h: products of the step's rows with packed matrices. */
#pragma once

#include "backend/cpu/step/exec.h"

/* Writes x to exec->encoded as the matrix takes it, and each row's squares to exec->squares. */
void an_step_encode(an_exec *exec, const an_operand *x, const an_matrix *matrix);
/* One panel's outputs for the encoded rows, with their bias, as [row][AN_PANEL]. */
void an_step_panel(const an_exec *exec, const an_product *product, size_t panel, size_t rows, int thread, float *sums);

/* AN_DO_MATMUL and AN_DO_GATED. */
void an_step_matmul(an_exec *exec, const an_instruction *in);
