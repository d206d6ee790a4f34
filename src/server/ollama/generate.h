/* generate.h: /api/chat and /api/generate: the handlers, and the codec that writes their replies. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_ollama_chat, an_ollama_generate;
