/* rowwise.h: the instructions that work on each row alone. */
#pragma once

#include "backend/cpu/step/exec.h"

/* `count` floats of a row from `start`, normed and rotated as the operand says: in `buffer` (2 * count floats), or in
 * place if there is nothing to do. With a norm or a rotation, `count` is its width. */
const float *an_operand_read(const an_exec *exec, const an_operand *operand, size_t row, size_t start, size_t count,
                             float *buffer);

void an_step_tokens(an_exec *exec, const an_instruction *in);
void an_step_positions(an_exec *exec, const an_instruction *in);
void an_step_embed(an_exec *exec, const an_instruction *in);
void an_step_pick(an_exec *exec, const an_instruction *in);
void an_step_rope_table(an_exec *exec, const an_instruction *in);
void an_step_read(an_exec *exec, const an_instruction *in);
void an_step_add(an_exec *exec, const an_instruction *in);
void an_step_mul(an_exec *exec, const an_instruction *in);
void an_step_swiglu(an_exec *exec, const an_instruction *in);
