/* reply_limits.h: limits on the memory that grows with an order's choices and tokens. */
#pragma once

#include "service/models/model_types.h"

/* Holds `bytes` to `max_output`, since a request that is alone may pass its caller's limit, and could otherwise take
 * any amount. The message says that `what` could take so much, and to ask for `cure`. */
an_code an_reply_check_bytes(an_call *call, uint64_t bytes, const char *what, const char *cure);
/* Reserves room for all the log-probabilities that so many tokens for each choice could have, so that no reply is
 * refused half way. It lasts until the answer has been sent. */
an_code an_reply_reserve_logprobs(an_call *call, const an_generation_order *order, int32_t most_tokens);
