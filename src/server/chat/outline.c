#include "server/chat/outline.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/assert.h"
#include "server/http/reply.h"

enum { WRITTEN_AT_ONCE = 64 << 10 };

/* A placeholder is the JSON string "ID-logprobs-CHOICE-FORM". The model never sees the reply's id, so no text in the
 * reply can pass for one. */
#define PLACEHOLDER "%s-logprobs-"

json_t *an_chat_outline_placeholder(const an_chat_exchange *chat, size_t choice, an_logprob_form form) {
    return json_sprintf(PLACEHOLDER "%zu-%d", chat->id.text, choice, (int)form);
}

/* `numbers` is a placeholder's CHOICE-FORM. Gives the place after its closing quote. */
static const char *open_list(an_chat_exchange *chat, const char *numbers) {
    an_chat_outline *outline = &chat->outline;
    char *end;
    size_t choice = strtoul(numbers, &end, 10);
    AN_ASSERT(choice < chat->order.count && *end == '-');
    outline->list = &chat->choices[choice].logprobs;
    outline->form = (an_logprob_form)strtoul(end + 1, &end, 10);
    outline->cursor = (an_logprob_cursor){0};
    an_http_write_text(chat->x, "[");
    return end + 1;
}

/* Copies the outline up to the next placeholder, and opens its list. */
static void copy_text(an_chat_exchange *chat) {
    an_chat_outline *outline = &chat->outline;
    char start[sizeof chat->id.text + sizeof PLACEHOLDER];
    int length = snprintf(start, sizeof start, "\"" PLACEHOLDER, chat->id.text);
    const char *from = outline->text.data + outline->copied;
    const char *found = strstr(from, start);
    const char *end = found ? found : outline->text.data + outline->text.length;
    an_buffer_add(&chat->x->reply, from, (size_t)(end - from));
    if (found) end = open_list(chat, found + length);
    outline->copied = (size_t)(end - outline->text.data);
}

bool an_chat_outline_write(an_chat_exchange *chat) {
    an_exchange *x = chat->x;
    an_chat_outline *outline = &chat->outline;
    while (outline->copied < outline->text.length && x->reply.length < WRITTEN_AT_ONCE && !x->reply.failed) {
        if (!outline->list) {
            copy_text(chat);
        } else if (an_logprobs_remain(outline->list, &outline->cursor)) {
            if (outline->cursor.at) an_http_write_text(x, ",");
            an_http_write_json(x, an_logprobs_next(outline->list, &outline->cursor, outline->form));
        } else {
            an_http_write_text(x, "]");
            outline->list = NULL;
        }
    }
    return outline->copied < outline->text.length;
}
