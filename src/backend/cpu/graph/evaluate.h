/* evaluate.h: one pass over a graph's nodes. Types are inferred again only from where a size has changed. */
#pragma once

#include "backend/cpu/graph/graph.h"

an_code an_graph_evaluate(an_graph *graph, const an_evaluation *evaluation, an_error *error);
/* Lets go of every tensor but those that the callers' states hold. */
void an_graph_clear(an_graph *graph);
void an_graph_free_state(an_graph *graph, an_state *state);
