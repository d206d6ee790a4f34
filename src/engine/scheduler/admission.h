/* admission.h: which of a batch's sequences the memory limit lets run. */
#pragma once

#include "engine/scheduler/scheduler_internal.h"

/* Gives the bytes that the sequence claims now, and refuses it if it could not run even alone. Any thread may ask about
 * a sequence of its own. */
an_code an_admission_measure(const an_batch *batch, const an_sequence *sequence, uint64_t *bytes, an_error *error);
/* Lists the oldest sequences whose claims are granted, as many as a step has rows, and counts them. It lists none while
 * other models have yet to make room. */
size_t an_admission_choose(an_batch *batch, an_sequence *running[AN_MAX_ROWS]);
/* Gives up the state past this model's share of the memory. With `stalled`, its sequences claim none until their next
 * step. */
void an_admission_give_way(an_batch *batch, bool stalled);
