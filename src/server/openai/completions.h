/* completions.h: /v1/chat/completions and /v1/completions: the handlers, and the codec that writes their replies. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_openai_chat_completion, an_openai_completion;
