/* problems.h: everything that is wrong with a folder, so that a user can mend it all in one go. Start from {0}. */
#pragma once

#include "base/memory.h"

typedef struct {
    anneal_problem *items;
    size_t count, capacity;
    size_t errors;
    bool out_of_memory; /* the list may be incomplete; it counts as an error */
    an_arena text;
} an_problems;

/* ANNEAL_OK records a warning; ANNEAL_NO_MEMORY only sets `out_of_memory`. */
void an_problems_add(an_problems *problems, an_code code, const char *file, const char *format, ...) AN_PRINTF(4);
/* The first error as "file: message", with a count of the others; ANNEAL_OK if there are only warnings. */
an_code an_problems_result(const an_problems *problems, an_error *error);
void an_problems_free(an_problems *problems);
