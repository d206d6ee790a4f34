/* Times the MIL parser on a text that is repeated as several functions, and prints megabytes a second.
 *
 * usage: mil_parse FILE.mil COPIES */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "mil/mil.h"

enum { ROUNDS = 5 };

static an_code repeat(const char *path, long copies, an_buffer *out, an_error *error) {
    an_buffer text;
    AN_TRY(an_read_text(path, AN_LONGEST_MIL, &text, error));
    const char *start = strstr(text.data, "func "), *opset = start ? strchr(start, '<') : NULL,
               *end = strrchr(text.data, '}');
    bool found = opset && end > opset;
    if (found) an_buffer_add(out, text.data, (size_t)(start - text.data));
    for (long i = 0; found && i < copies; i++) an_buffer_printf(out, "func f%ld%.*s", i, (int)(end - opset), opset);
    an_buffer_add_text(out, "}");
    an_buffer_free(&text);
    return !found        ? an_fail(error, ANNEAL_INVALID, "%s has no function", path)
           : out->failed ? an_no_memory(error)
                         : ANNEAL_OK;
}

static an_code measure(const an_buffer *text, an_error *error) {
    double best = INFINITY;
    for (int i = 0; i < ROUNDS; i++) {
        an_program *program;
        double began = an_now();
        AN_TRY(an_mil_parse(text->data, text->length, NULL, &program, NULL, error));
        best = fmin(best, an_now() - began);
        an_program_free(program);
    }
    printf("{\"bytes\": %zu, \"mb_per_s\": %.1f}\n", text->length, (double)text->length / best / 1e6);
    return ANNEAL_OK;
}

int main(int argc, char **argv) {
    an_error error = {ANNEAL_INVALID, "usage: mil_parse FILE.mil COPIES"};
    an_buffer text = {0};
    an_code code = argc == 3 ? repeat(argv[1], strtol(argv[2], NULL, 10), &text, &error) : error.code;
    if (code == ANNEAL_OK) code = measure(&text, &error);
    an_buffer_free(&text);
    if (code != ANNEAL_OK) (void)fprintf(stderr, "%s\n", error.message);
    return code != ANNEAL_OK;
}
