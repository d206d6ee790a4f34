/* diagnostics.h: everything that is wrong with a program, each with its place. Start from {0}. */
#pragma once

#include "ir/ir.h"

typedef struct {
    an_code code;         /* ANNEAL_OK for a warning */
    bool ane_only;        /* it stops only a compile for the Neural Engine */
    const char *rule;     /* a stable name, such as "type" or "row-stride-64" */
    const char *function; /* or NULL */
    an_place place;
    const char *message;
    const char *consequence, *cure; /* static strings, or NULL */
} an_diagnostic;

enum { AN_MAX_DIAGNOSTICS = 1000 };

typedef struct {
    an_diagnostic *items;
    size_t count, capacity;
    size_t omitted; /* those past AN_MAX_DIAGNOSTICS. They are counted below, and the first errors are always kept. */
    size_t errors;  /* that stop every compile */
    size_t ane_errors;  /* that are ane_only */
    bool out_of_memory; /* the list may be incomplete; it counts as an error */
    an_arena text;
} an_diagnostics;

/* Adds `what` with the formatted message. Its `function` is copied. */
void an_diagnose(an_diagnostics *list, an_diagnostic what, const char *format, ...) AN_PRINTF(3);
void an_diagnose_no_memory(an_diagnostics *list);
/* Writes "file:line:column: error: message [rule]", the line itself (a window of it, if long) and a caret, then any
 * consequence and cure. `program` may be NULL, or have no text. */
void an_diagnostic_print(const an_diagnostic *diagnostic, const an_program *program, an_buffer *out);
/* The first error as printed above, with a count of the others; ANNEAL_OK if there is none that counts. */
an_code an_diagnostics_result(const an_diagnostics *list, const an_program *program, bool for_ane, an_error *error);
void an_diagnostics_free(an_diagnostics *list);
