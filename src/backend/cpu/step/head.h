/* head.h: the logits, in two stages when only the largest are wanted.
 *
 * A 6-bit copy q of the weights w, times int8 activations y near x, estimates every logit. By Cauchy and Schwarz,
 *
 *     |w.x - q.y|  <=  |w - q| |x|  +  |q| |x - y|,       and  |q| <= |w| + |w - q|.
 *
 * Here w has taken over the final norm's gains from x, and both are rotated; neither changes their product. The lengths
 * for w are stored, and those for x are measured. Rounding adds at most slack * (|w| + |w - q|) |x|: 2^-8 for
 * activations held in bf16, and 2^-22 for each term of the two fp32 sums. That gives each panel a ceiling. The most
 * promising panels are computed exactly, which gives a floor under the k-th largest logit; then so is every panel whose
 * ceiling reaches that floor. Exact panels come from the full head's own kernel, so they have its bits.
 *
 * A panel with no id that a constraint allows is not read at all. */
#pragma once

#include "backend/cpu/step/exec.h"

/* Answers the step's `logits`. */
void an_step_head(an_exec *exec, const an_instruction *in);
