/* schedule.h: which of a batch's sequences run, and what the next step holds of each.
 *
 * A step holds the last token of every sequence that is decoding, with its draft, and then parts of prompts. */
#pragma once

#include "engine/batch.h"

/* Renews the sequences' claims, and gives up the pages past this model's share of the memory. `running` gets the oldest
 * sequences whose claims were granted, at most AN_MAX_ROWS, or none while other models have yet to make room. */
size_t an_schedule_admit(an_batch *batch, an_sequence **running);
/* Fills in the batch's step, which may have no entry. */
void an_schedule_step(an_batch *batch);
