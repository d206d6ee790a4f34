/* console.h: the web console's files, which CMake embeds from the folder console. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_admin_console;
