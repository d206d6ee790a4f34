/* front.h: the operations of a service that is a fleet's front. It runs nothing itself: its leases, submissions and
 * replies are jobs in Redis, which workers take. */
#pragma once

#include "service/ops.h"

extern const an_service_ops an_front_ops;
