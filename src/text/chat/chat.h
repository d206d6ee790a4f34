/* chat.h: a conversation written through the model's own Jinja template. A compiled template is immutable. */
#pragma once

#include <jansson.h>

#include "text/chat/markers.h"

typedef struct an_chat_template an_chat_template;

/* `variables` is an object of the model's own trusted values, such as bos_token and eos_token. It is copied. */
an_code an_chat_template_new(const char *source, size_t length, const json_t *variables, an_chat_template **out,
                             an_error *error);
void an_chat_template_free(an_chat_template *chat);

typedef struct {
    char *text;
    uint8_t *quoted; /* for each byte, whether the caller wrote it: for an_tokenizer_encode */
    size_t length;
    const an_think_markers *think_markers; /* those that the template spells, or NULL */
    bool think;                            /* thinking is switched on */
    bool in_reasoning;                     /* the template left a think block open, so the reply starts inside it */
    bool continues;                        /* it ends inside the last message, which the reply goes on with */
    bool tools_left_out; /* the request has tools or tool calls, and the template shows none of them */
} an_prompt;

/* `request` is an object with "messages", and optionally "tools", "add_generation_prompt" (true if absent),
 * "continue_final_message", "enable_thinking" (`think` if absent) and "chat_template_kwargs". */
an_code an_chat_render(const an_chat_template *chat, const json_t *request, bool think, an_prompt *out,
                       an_error *error);
void an_prompt_free(an_prompt *prompt);

typedef struct {
    bool thinks;                 /* it has a switch for thinking, or always opens a think block */
    const an_tool_syntax *tools; /* NULL if it has no syntax for calls that we can read */
} an_chat_abilities;

/* Finds them by rendering samples, so it fails only for lack of memory. */
an_code an_chat_probe(const an_chat_template *chat, an_chat_abilities *out, an_error *error);
