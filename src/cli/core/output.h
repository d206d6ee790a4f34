/* output.h: results go to standard output; progress and errors go to standard error. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/memory.h"

/* One line on standard error, after "anneal: ". */
void an_cli_say(const char *format, ...) AN_PRINTF(1);

/* Writes and flushes text that came from a model or a file. A terminal gets control characters spelled out, so that
 * the text cannot drive it. */
void an_cli_write(FILE *to, const char *text, size_t length);

/* Prints `value` on one line and releases it. NULL stands for a value that could not be built. */
an_code an_cli_print_json(json_t *value, an_error *error);

/* "270.5 MB". */
typedef struct {
    char text[24];
} an_cli_size;
an_cli_size an_cli_format_size(uint64_t bytes);
