/* parts.h: the parts of a reply that several protocols write alike. */
#pragma once

#include "server/chat/chat_internal.h"
#include "server/chat/logprobs.h"
#include "server/http/exchange.h"

/* The result as one piece, so that a codec writes both with the same code. */
anneal_piece an_chat_whole_piece(const anneal_result *result);
/* Adds the backend, any fallback, and the timings. */
json_t *an_chat_add_origin(const an_chat_exchange *chat, size_t choice, json_t *object);
/* The list of the logprobs that have gathered, in one form. For a whole reply it is only a placeholder (outline.h). */
json_t *an_chat_logprobs(an_chat_exchange *chat, size_t choice, an_logprob_form form);
json_t *an_chat_tool_call_id(const an_chat_exchange *chat, const char *prefix, size_t choice, size_t index);
/* Adds a tool call's arguments as the model wrote them, on one line. */
void an_chat_write_arguments(an_exchange *x, const char *arguments);
/* As 2026-01-31T12:00:00Z. */
json_t *an_chat_time_json(double seconds_since_1970);
