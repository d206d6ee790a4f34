/* lstm.hpp: MIL's lstm, one time step after another. */
#pragma once

#include "backend/mlx/plugin/call.hpp"

/* Why it cannot be run, or NULL. */
const char *lstm_problem(const an_op *op);
std::vector<array> lstm(Call &c);
