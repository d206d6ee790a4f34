#include "base/problems.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *keep_text(an_problems *problems, const char *text) {
    an_error clean;
    an_error_set(&clean, ANNEAL_OK, "%s", text);
    return an_arena_copy(&problems->text, clean.message, strlen(clean.message));
}

void an_problems_add(an_problems *problems, an_code code, const char *file, const char *format, ...) {
    char message[sizeof((an_error *)NULL)->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    anneal_problem problem = {code, keep_text(problems, file), keep_text(problems, message)};
    bool kept = code != ANNEAL_NO_MEMORY && problem.file && problem.message &&
                an_reserve(&problems->items, &problems->capacity, problems->count + 1, sizeof problem);
    if (kept)
        problems->items[problems->count++] = problem;
    else
        problems->out_of_memory = true;
    if (!kept || code != ANNEAL_OK) problems->errors++;
}

an_code an_problems_result(const an_problems *problems, an_error *error) {
    if (problems->out_of_memory) return an_no_memory(error);
    for (size_t i = 0; i < problems->count; i++) {
        const anneal_problem *first = &problems->items[i];
        if (first->code == ANNEAL_OK) continue;
        if (problems->errors == 1) return an_fail(error, first->code, "%s: %s", first->file, first->message);
        return an_fail(error, first->code, "%s: %s (and %zu more)", first->file, first->message, problems->errors - 1);
    }
    return ANNEAL_OK;
}

void an_problems_free(an_problems *problems) {
    free(problems->items);
    an_arena_free(&problems->text);
    *problems = (an_problems){0};
}
