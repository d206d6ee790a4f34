/* protocol.h: the form of Anthropic's errors and streams. */
#pragma once

#include "server/http/route.h"

extern const an_http_protocol an_anthropic_protocol;
