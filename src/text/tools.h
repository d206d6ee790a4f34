/* tools.h: how models write tool calls, and a reader for calls whose form the constraint has already enforced. */
#pragma once

#include "base/memory.h"

/* A call is OPENER LEAD name MIDDLE arguments TAIL. */
typedef struct {
    const char *opener; /* what tells a call from text; its last byte is not a plain one, and its first is unique */
    const char *lead, *middle, *tail;
    const char *again; /* what begins a further call, up to its lead; NULL if a call is the whole reply */
} an_tool_format;

/* Qwen's and Llama's. NULL ends the list. */
extern const an_tool_format *const an_tool_formats[];

typedef struct {
    an_buffer name, arguments;
    bool complete;
} an_tool_call;

/* Set `format`, and zero the rest. */
typedef struct {
    const an_tool_format *format;
    an_tool_call *calls; /* those whose names are whole */
    size_t count, capacity;
    an_buffer name;
    size_t taken; /* bytes since the last name or arguments ended, of which the first are the frame */
    size_t depth;
    bool in_arguments, in_string, escaped;
    bool failed;
} an_tool_reader;

/* Takes each byte after the first opener. */
void an_tool_reader_add(an_tool_reader *reader, char byte);
void an_tool_reader_free(an_tool_reader *reader);
