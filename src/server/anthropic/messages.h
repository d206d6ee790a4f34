/* messages.h: /v1/messages: the handlers, and the codec that writes their replies. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_anthropic_messages, an_anthropic_count_tokens;
