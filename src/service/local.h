/* local.h: the operations of a service that does its work on this machine. */
#pragma once

#include "service/ops.h"

extern const an_service_ops an_local_ops;
