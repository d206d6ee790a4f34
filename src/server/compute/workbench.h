/* workbench.h: anneal mil lint and anneal mil port, for a program that is sent as text. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_compute_lint, an_compute_port;
