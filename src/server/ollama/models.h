/* models.h: what Ollama's clients ask about the models and the server. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_ollama_tags, an_ollama_ps, an_ollama_show, an_ollama_version;
