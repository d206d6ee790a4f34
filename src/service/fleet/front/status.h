/* status.h: what the workers have announced, and the fleet's load. These are entries of ops.h. */
#pragma once

#include "base/json.h"
#include "service/core/call.h"

an_code an_front_check_ready(an_call *call);
an_code an_front_status(an_call *call, an_usage *usage, json_t **workers);
