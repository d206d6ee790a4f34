/* outline.h: a whole reply with logprobs can be too large to hold as JSON. So a codec writes an outline, with a
 * placeholder for each list, and the lists are filled in as the reply is sent. */
#pragma once

#include "server/chat/chat_internal.h"
#include "server/chat/logprobs.h"

json_t *an_chat_outline_placeholder(const an_chat_exchange *chat, size_t choice, an_logprob_form form);
/* Adds the next part of `chat->outline` to the reply, and says whether more is left. */
bool an_chat_outline_write(an_chat_exchange *chat);
