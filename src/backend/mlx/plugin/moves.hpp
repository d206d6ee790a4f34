/* moves.hpp: the operations that move elements and compute none. */
#pragma once

#include "backend/mlx/plugin/call.hpp"

array transpose(Call &c);
array slice(Call &c);
array slice_update(Call &c);
array pad(Call &c);
array tile(Call &c);
array gather(Call &c);
array gather_along_axis(Call &c);
/* concat and stack */
array join(Call &c);
std::vector<array> split(Call &c);
