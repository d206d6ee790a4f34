/* request.h: reads a Messages request, into the form that chat templates take. */
#pragma once

#include "server/chat/chat_internal.h"

/* It also makes the one choice. */
an_code an_anthropic_read_request(an_chat_exchange *chat);
