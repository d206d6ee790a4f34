/* compile.h: from a function to nodes, with their constants loaded and each tensor's last reader known. */
#pragma once

#include "backend/cpu/graph/graph.h"

/* The graph has its context and an empty program. The CPU must support each of the function's operations. */
an_code an_graph_compile(an_graph *graph, const an_func *func);
