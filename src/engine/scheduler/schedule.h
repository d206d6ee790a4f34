/* schedule.h: what the next step holds of each sequence that may run.
 *
 * A step holds the last token of every sequence that is decoding, with its draft, and then parts of prompts. */
#pragma once

#include "engine/scheduler/scheduler_internal.h"

/* Fills in the batch's step, which may have no entry. */
void an_schedule_step(an_batch *batch);
