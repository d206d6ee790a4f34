/* lock.h: this process's hold on the device. The programs of all processes come from one pool, and two processes that
 * filled it at once have frozen a machine. So a process has the machine-wide lock while it has any hold, and counts its
 * programs against a budget. */
#pragma once

#include "base/error.h"

enum { AN_PROGRAM_BUDGET = 100 }; /* devices have refused from 112 on */

/* Adds a hold. The first one takes the lock, so two calls must not overlap. */
an_code an_ane_hold(an_error *error);
/* Gives up a hold. The last one frees the lock. */
void an_ane_leave(void);

/* How many programs are left in the budget. */
size_t an_ane_room(void);
/* Counts a program in, which is then a hold too. The caller must have a hold already. */
an_code an_ane_admit(an_error *error);
/* Counts one out. */
void an_ane_dismiss(void);
