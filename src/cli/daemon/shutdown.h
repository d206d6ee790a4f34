/* shutdown.h: the signals that end a daemon. A thread of its own keeps the time, so nothing that hangs can outlast it.
 *
 * The first SIGTERM or SIGINT begins the drain, the second ends the drain, and the third ends the process at once. Once
 * the drain is over, the daemon has a moment to stop in good order, and is then ended. */
#pragma once

#include "telemetry/telemetry.h"

/* Call it once, before there are other threads. */
an_code an_shutdown_watch(double drain_s, an_error *error);
/* The telemetry to flush if the process has to be ended. Set it to NULL before freeing it, which also allows the daemon
 * the time that its own flush takes. */
void an_shutdown_set_telemetry(an_telemetry *telemetry);

/* Each waits until that has happened, for at most so long, and says whether it has. */
bool an_shutdown_drain_begins(double seconds);
bool an_shutdown_drain_ends(double seconds);
