/* schedule.h: which of a batch's sequences run, and what the next step holds of each.
 *
 * A step holds the last token of every sequence that is decoding, with its draft, and then parts of prompts. */
#pragma once

#include "engine/batch.h"

/* Gives up the pages past this model's share of the memory. With `stalled`, its sequences claim none until their next
 * step. */
void an_schedule_give_way(an_batch *batch, bool stalled);
/* Fills in the batch's step, which may have no entry. */
void an_schedule_step(an_batch *batch);
