/* conversation.h: puts together the request's chat_json: the messages, the tools and the template's switches. */
#pragma once

#include "server/chat/chat_internal.h"

/* Sets a field, and takes over the value. */
an_code an_chat_conversation_set(an_chat_exchange *chat, const char *name, json_t *value);
/* Copies these fields of the request's body, if they are there. NULL ends the list. */
an_code an_chat_conversation_copy(an_chat_exchange *chat, const char *const *names);
/* If the conversation ends with the assistant's message, the reply goes on with that. */
an_code an_chat_conversation_continue(an_chat_exchange *chat);
