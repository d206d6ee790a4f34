/* device.h: the way in to the one Neural Engine, and what is known to work on it. */
#pragma once

#include "backend/ane/lock.h"
#include "backend/ane/program.h"
#include "backend/record.h"

/* Takes a hold on the device, and finds a route that works. Each success needs an an_ane_leave. */
an_code an_ane_enter(an_machine_record *known, an_error *error);
/* Remembers that a program compiled only in an older form. */
void an_ane_learn(bool old_dialect, bool fp16_io);
/* Probes the device afresh, and describes each finding in a line of `notes`. */
an_code an_ane_examine(an_buffer *notes, an_error *error);
