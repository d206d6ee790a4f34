/* attention.h: causal attention over paged keys and values, as two small matrix products.
 *
 * A page is one segment of 128 positions. Its keys are F16 panels whose outputs are positions, and its values are F16
 * panels whose outputs are channels, so the dense kernels do both products, and a key-value head is read once for all
 * its query heads.
 *
 * Invariant: each segment has a softmax of its own, and segments are merged in ascending order. That is so whether one
 * task walks them all or each has its own task, so the result depends on positions alone. */
#pragma once

#include "backend/cpu/step/exec.h"

void an_step_attention(an_exec *exec, const an_instruction *in);
/* Copies the instruction's keys and values for the first `count` positions of one page to another. */
void an_attention_copy_page(const an_instruction *in, uint8_t *to, const uint8_t *from, size_t count);
