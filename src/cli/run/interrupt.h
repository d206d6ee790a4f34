/* interrupt.h: while a reply is being made, Ctrl-C cancels it instead of ending the program. */
#pragma once

#include "base/error.h"

/* One watch at a time, ended by an_interrupt_stop. */
an_code an_interrupt_watch(anneal_model *model, an_error *error);
void an_interrupt_stop(void);
/* Whether Ctrl-C was pressed since the last watch began. */
bool an_interrupt_seen(void);
