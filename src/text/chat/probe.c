/* probe.c: what a model can do, judged by what its template writes. */
#include "text/chat/chat.h"

#define QUESTION "{s:s, s:s}"
#define QUESTION_FIELDS "role", "user", "content", "Hi"

/* Releases the request. A template that refuses it gives no text. */
static an_code render(const an_chat_template *chat, json_t *request, bool think, an_prompt *out) {
    an_code code = request ? an_chat_render(chat, request, think, out, &(an_error){0}) : ANNEAL_NO_MEMORY;
    json_decref(request);
    return code == ANNEAL_NO_MEMORY ? code : ANNEAL_OK;
}

static json_t *question(void) { return json_pack("{s:[" QUESTION "]}", "messages", QUESTION_FIELDS); }

static json_t *question_and_call(void) {
    return json_pack("{s:[" QUESTION ", {s:s, s:[{s:s, s:s, s:{s:s, s:{s:i}}}]}]}", "messages", QUESTION_FIELDS, "role",
                     "assistant", "tool_calls", "id", "call00001", "type", "function", "function", "name", "f",
                     "arguments", "x", 1);
}

static const an_tool_format *format_in(const char *text) {
    const an_tool_format *const *f = an_tool_formats;
    while (*f && !strstr(text, (*f)->sample)) f++;
    return *f;
}

an_code an_chat_probe(const an_chat_template *chat, an_chat_abilities *out, an_error *error) {
    an_prompt off = {0}, on = {0}, call = {0};
    bool fine = render(chat, question(), false, &off) == ANNEAL_OK &&
                render(chat, question(), true, &on) == ANNEAL_OK &&
                render(chat, question_and_call(), false, &call) == ANNEAL_OK;
    *out = (an_chat_abilities){.thinks = on.in_reasoning || (off.text && on.text && off.length != on.length),
                               .tools = call.text ? format_in(call.text) : NULL};
    an_prompt_free(&off), an_prompt_free(&on), an_prompt_free(&call);
    return fine ? ANNEAL_OK : an_no_memory(error);
}
