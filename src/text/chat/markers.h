/* markers.h: the words with which models mark turns, thinking and tool calls. Each is a row in a table of markers.c,
 * and is spelled nowhere else. */
#pragma once

#include "text/chat/tools.h"
#include "text/tokenizer/tokenizer.h"

/* ---- Turns ---- */

typedef struct {
    const char *text;
    bool chatml;    /* a ChatML family must have it, even without a template */
    bool ends_turn; /* so it must be an end token */
} an_turn_marker;

const an_turn_marker *an_markers_of_turns(size_t *count);
/* Whether the token is one that a base model ends its documents with. */
bool an_markers_end_document(const an_tokenizer *tokenizer, int32_t token);

/* ---- Thinking ---- */

/* What stands round a reply's reasoning. Each is ASCII, and under 256 bytes. */
typedef struct {
    const char *opening;
    const char *opening_token; /* the token that the opening is, or begins with */
    const char *closing;       /* a token, whose first byte does not come again in it */
} an_think_markers;

/* The markers whose closing a template's source spells, or NULL. */
const an_think_markers *an_markers_think_in_template(const char *source);
/* Those whose opening token the vocabulary has, or NULL. */
const an_think_markers *an_markers_think_in_vocabulary(const an_tokenizer *tokenizer);
/* Those to assume for a model that shows none. */
const an_think_markers *an_markers_think_default(void);
/* Whether a system message is only a switch, such as /no_think, which a template obeys and does not write. */
bool an_markers_is_switch(const char *text, size_t length);

/* ---- Tool calls ---- */

/* Every syntax, in the order in which they are tried on a template. It gives NULL past the last. */
const an_tool_syntax *an_markers_tool_syntax(size_t index);

/* ---- Tokens ---- */

/* Whether the token adds no text to a reply. Special tokens do not, but for the markers of thinking and of calls:
 * tokenizers mark those either way, and they must be read alike. */
bool an_markers_is_silent(const an_tokenizer *tokenizer, int32_t token);
/* Sets the flag of each byte that can end a think block, or be the last of the marker that begins a call. */
void an_markers_last_bytes(bool flags[256]);
