#include "server/chat/conversation.h"

#include <strings.h>

an_code an_chat_conversation_set(an_chat_exchange *chat, const char *name, json_t *value) {
    chat->conversation = an_json_put(chat->conversation ? chat->conversation : json_object(), name, value);
    return chat->conversation ? ANNEAL_OK : an_exchange_no_memory(chat->x);
}

an_code an_chat_conversation_continue(an_chat_exchange *chat) {
    const json_t *messages = json_object_get(chat->conversation, "messages");
    if (!json_array_size(messages)) return ANNEAL_OK;
    const json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    const char *role = json_string_value(json_object_get(last, "role"));
    if (!role || strcasecmp(role, "assistant") != 0) return ANNEAL_OK;
    return an_chat_conversation_set(chat, "continue_final_message", json_true());
}

an_code an_chat_conversation_copy(an_chat_exchange *chat, const char *const *names) {
    for (; *names; names++) {
        json_t *value = an_json_given(chat->x->json, *names);
        if (value) AN_TRY(an_chat_conversation_set(chat, *names, json_incref(value)));
    }
    return ANNEAL_OK;
}
