#include "server/chat/parts.h"

#include <time.h>

#include "server/chat/outline.h"
#include "service/core/reports.h"

anneal_piece an_chat_whole_piece(const anneal_result *result) {
    return (anneal_piece){.text = result->text,
                          .text_length = result->text_length,
                          .reasoning = result->reasoning,
                          .reasoning_length = result->reasoning_length,
                          .tool_calls = result->tool_calls,
                          .tool_call_count = result->tool_call_count};
}

json_t *an_chat_add_origin(const an_chat_exchange *chat, size_t choice, json_t *object) {
    return an_report_add_origin(object, chat->choices[choice].result, chat->view.load_s);
}

json_t *an_chat_logprobs(an_chat_exchange *chat, size_t choice, an_logprob_form form) {
    if (!chat->stream) return an_chat_outline_placeholder(chat, choice, form);
    an_chat_choice *own = &chat->choices[choice];
    an_logprob_cursor cursor = {.characters = own->characters};
    json_t *list = json_array();
    while (an_logprobs_remain(&own->logprobs, &cursor))
        list = an_json_push(list, an_logprobs_next(&own->logprobs, &cursor, form));
    own->characters = cursor.characters;
    return list;
}

json_t *an_chat_tool_call_id(const an_chat_exchange *chat, const char *prefix, size_t choice, size_t index) {
    return json_sprintf("%s_%.24s_%zu_%zu", prefix, chat->id.text, choice, index);
}

/* In JSON a newline or a tab can stand only between values, so leaving them out changes nothing. */
void an_chat_write_arguments(an_exchange *x, const char *arguments) {
    while (*arguments) {
        size_t length = strcspn(arguments, "\n\t");
        an_buffer_add(&x->reply, arguments, length);
        arguments += length + strspn(arguments + length, "\n\t");
    }
}

json_t *an_chat_time_json(double seconds_since_1970) {
    struct tm parts;
    char text[32] = "";
    if (gmtime_r(&(time_t){(time_t)seconds_since_1970}, &parts))
        (void)strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return json_string(text);
}
