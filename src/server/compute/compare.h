/* compare.h: one program on two backends: their times and difference, or the first operation on which they part. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_compute_compare, an_compute_diff;
