/* operations.hpp: which operations MLX runs, and how. */
#pragma once

#include "backend/mlx/plugin/call.hpp"

enum class Mode { program, step };

bool supports_operation(const an_op *op, Mode mode, an_error *why_not);
/* For Graph's constructor: spells out the operations that run as simpler ones. */
bool lower_operation(an_builder *builder, an_op *op, void *user);
/* Gives the graph the results of an operation that is supported. */
void compute(Call &c);
