/* undo.h: changing a tensor in place, even if a caller's state still holds its memory.
 *
 * An evaluation that fails must leave every state as it was. So the elements that are about to be overwritten go into a
 * log first, which the scheduler plays back after a failure and drops after a success. */
#pragma once

#include "backend/cpu/ops/core/cell.h"

/* Whether the last reader of a cell may overwrite `count` of its elements, having called an_undo_save. */
bool an_undo_allows(const an_cell *cell, size_t count);
/* `part` lies within the cell's memory. After a failure it must not be overwritten. */
an_code an_undo_save(an_cpu_context *ctx, const an_cell *cell, const an_view *part);

/* Each of these empties the log. Playing it back cannot be stopped, and starts the watch anew. */
void an_undo_play_back(an_cpu_context *ctx);
void an_undo_drop(an_cpu_context *ctx);
