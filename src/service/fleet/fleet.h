/* fleet.h: the headers for a fleet's status and for its workers, together. */
#pragma once

#include "service/core/status.h"
#include "service/fleet/worker/worker.h"
