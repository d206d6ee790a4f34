/* ending.h: the signals that end a daemon. A thread of its own keeps the time, so nothing that hangs can outlast it.
 *
 * The first SIGTERM or SIGINT begins the drain, the second ends the drain, and the third ends the process at once. Once
 * the drain is over, the daemon has a moment to stop in good order, and is then ended. */
#pragma once

#include "telemetry/telemetry.h"

/* Once, before there are other threads. */
an_code an_ending_watch(double drain_s, an_error *error);
/* What to flush if the process has to be ended. Set it to NULL before freeing it; the daemon then has the time that
 * freeing takes. */
void an_ending_flushes(an_telemetry *telemetry);

/* These wait for at most that long. */
bool an_drain_begins_within(double seconds);
bool an_drain_ends_within(double seconds);
