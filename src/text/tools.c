#include "text/tools.h"

#include <stdlib.h>

static const an_tool_format TAGGED = {"<tool_call>", "\n{\"name\": \"", "\", \"arguments\": ", "}\n</tool_call>",
                                      "\n<tool_call>"};
static const an_tool_format BARE = {"{\"", "name\": \"", "\", \"parameters\": ", "}", NULL};

const an_tool_format *const an_tool_formats[] = {&TAGGED, &BARE, NULL};

static void end_name(an_tool_reader *r) {
    if (r->name.failed || !an_reserve(&r->calls, &r->capacity, r->count + 1, sizeof *r->calls)) {
        r->failed = true;
        return;
    }
    r->calls[r->count++] = (an_tool_call){.name = r->name};
    r->name = (an_buffer){0};
    r->in_arguments = true;
    r->taken = 0;
}

static void add_to_arguments(an_tool_reader *r, char byte) {
    an_tool_call *call = &r->calls[r->count - 1];
    an_buffer_add(&call->arguments, &byte, 1);
    r->failed |= call->arguments.failed;
    if (!r->in_string) r->depth += (size_t)((byte == '{') - (byte == '}'));
    if (!r->escaped && byte == '"') r->in_string = !r->in_string;
    r->escaped = !r->escaped && byte == '\\';
    if (r->depth) return;
    call->complete = true;
    r->in_arguments = false;
    r->taken = 0;
}

static size_t frame_length(const an_tool_reader *r) {
    const an_tool_format *f = r->format;
    if (r->in_arguments) return strlen(f->middle) - 1; /* its quote ended the name */
    return strlen(f->lead) + (r->count ? strlen(f->tail) + (f->again ? strlen(f->again) : 0) : 0);
}

void an_tool_reader_add(an_tool_reader *r, char byte) {
    if (r->failed || r->taken++ < frame_length(r)) return;
    if (r->in_arguments)
        add_to_arguments(r, byte);
    else if (byte == '"')
        end_name(r);
    else
        an_buffer_add(&r->name, &byte, 1);
}

void an_tool_reader_free(an_tool_reader *r) {
    for (size_t i = 0; i < r->count; i++) an_buffer_free(&r->calls[i].name), an_buffer_free(&r->calls[i].arguments);
    an_buffer_free(&r->name);
    free(r->calls);
}
