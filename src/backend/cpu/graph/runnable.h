/* runnable.h: a graph's life, as the backend table's calls for programs describe it. evaluate.h runs it. */
#pragma once

#include "backend/evaluation.h"

/* an_cpu_op_supports must be true of every operation. */
an_code an_graph_new(const an_func *func, const an_runnable_options *options, an_runnable **out, an_error *error);
void an_graph_trim(an_runnable *graph);
an_runnable_info an_graph_describe(const an_runnable *graph);
/* Accepts NULL. */
void an_graph_free(an_runnable *graph);
