/* staging.h: the files that Apple's compiler reads. Each folder lies in anneal's "staging" folder, or has a link there,
 * so that the next process finds it if this one is killed. */
#pragma once

#include "backend/ane/program.h"

/* Sets the program's `folder`: the one that the framework chose, or with NULL a new one among anneal's. */
an_code an_ane_stage_at(an_ane_program *program, const char *folder);
an_code an_ane_stage_files(an_ane_program *program);
void an_ane_unstage(an_ane_program *program);
/* Removes what a process that was killed left behind. The machine-wide lock must be held. */
void an_ane_sweep_staging(void);
