/* verify.h: whether a function is well formed and well typed. */
#pragma once

#include "ir/diagnostics.h"

/* Checks definitions before uses, arguments against the table, and every declared type against the inferred one. */
an_code an_verify(const an_func *func, an_error *error);
/* The same, but it goes on after a fault and lists them all, under the rule "type". */
void an_verify_all(const an_func *func, an_diagnostics *list);
