/* protocol.h: the form of OpenAI's errors and streams. */
#pragma once

#include "server/http/route.h"

extern const an_http_protocol an_openai_protocol;
