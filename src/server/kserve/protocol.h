/* protocol.h: the form of KServe's errors. */
#pragma once

#include "server/http/route.h"

extern const an_http_protocol an_kserve_protocol;
