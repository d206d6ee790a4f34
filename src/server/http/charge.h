/* charge.h: counts the memory of all requests and replies in flight against --body-memory. */
#pragma once

#include "server/http/exchange.h"

/* Counts more bytes for this exchange, or fails as busy. */
an_code an_http_charge(an_exchange *x, size_t bytes);
/* Counts exactly so many bytes for it from now on, whether or not they fit. */
void an_http_settle_charge(an_exchange *x, size_t bytes);
/* As an_call's count_bytes, for the call of an exchange. */
an_code an_http_charge_reserved(an_call *call, int64_t bytes);

/* The most that a reply in this format takes for each byte of a tensor. */
double an_http_reply_weight(an_http_format format);
/* Charges for writing so many bytes of tensors in the exchange's format. */
an_code an_http_charge_reply(an_exchange *x, uint64_t bytes);
