/* handlers.h: each kind of job, done through the worker's own service, and so through its gate and its admission. */
#pragma once

#include "backend/remote/packet.h"
#include "service/fleet/worker/worker_internal.h"

/* Does what the packet's "op" names, and fills in the task's output. */
an_code an_handlers_run(an_fleet_task *task, an_packet *packet);
