/* console.h: the standard streams. Results go to standard output; progress and errors go to standard error. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/memory.h"

/* One line on standard error, after "anneal: ". */
void an_say(const char *format, ...) AN_PRINTF(1);
/* The exit status for `code`. A failure's message is printed. */
int an_exit_status(an_code code, const an_error *error);

/* Writes and flushes text that came from a model or a file. A terminal gets control characters spelled out, so that
 * the text cannot drive it. */
void an_write_text(FILE *to, const char *text, size_t length);

/* Prints `value` on one line and releases it. NULL stands for a value that could not be built. */
an_code an_print_json(json_t *value, an_error *error);
json_t *an_json_ids(const int32_t *ids, size_t count);

/* "270.5 MB". */
typedef struct {
    char text[24];
} an_size_text;
an_size_text an_format_size(uint64_t bytes);

/* All of standard input, which must be UTF-8. `out->data` is never NULL on success; free it either way. */
an_code an_read_input(an_buffer *out, an_error *error);
/* The same as a C string: without a byte order mark, and refused if a zero byte would end it early. */
an_code an_read_input_string(an_buffer *out, an_error *error);
