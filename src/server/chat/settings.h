/* settings.h: /v1/settings: the default model and the backends for chat, which outlast the server. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_chat_get_settings, an_chat_put_settings;
