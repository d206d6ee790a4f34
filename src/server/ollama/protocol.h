/* protocol.h: the form of Ollama's errors and streams. */
#pragma once

#include "server/http/route.h"

extern const an_http_protocol an_ollama_protocol;
