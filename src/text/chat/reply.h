/* reply.h: turns a model's tokens into text that is safe to stream.
 *
 * It keeps reasoning and tool calls apart from the answer, holds back what may yet become a stop string or the rest of
 * a character, and replaces bytes that are not UTF-8 with U+FFFD. The result does not depend on how the text was cut
 * into tokens. */
#pragma once

#include "text/chat/sections.h"
#include "text/chat/stops.h"

typedef struct an_reply an_reply;

/* What it points to must outlive the reply. */
typedef struct {
    const an_stops *stops; /* or NULL; they end the answer and are left out of it */
    an_sections sections;  /* if they have tools, a constraint must hold the reply to them */
} an_reply_options;

typedef struct {
    const char *name; /* the tool's own */
    an_buffer arguments;
    bool complete;
} an_tool_call;

/* All that is certain so far. Both texts only ever grow, and end with a zero. They move when the reply is added to. */
typedef struct {
    const char *text, *reasoning;
    size_t text_length, reasoning_length;
    const an_tool_call *calls;
    size_t call_count;
    const char *stopped; /* the stop string that was met, or NULL */
    bool thinking;       /* it is inside the think block */
} an_reply_view;

an_code an_reply_new(const an_reply_options *options, an_reply **out, an_error *error);
void an_reply_free(an_reply *reply);
an_code an_reply_add(an_reply *reply, const char *bytes, size_t length, an_error *error);
/* A silent token adds no text, but a stop string may name it. */
an_code an_reply_add_token(an_reply *reply, const an_tokenizer *tokenizer, int32_t token, an_error *error);
/* Releases what was held back. */
an_code an_reply_finish(an_reply *reply, an_error *error);
an_reply_view an_reply_read(const an_reply *reply);
