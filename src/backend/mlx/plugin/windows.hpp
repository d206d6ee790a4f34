/* windows.hpp: convolutions, pools and upsampling. */
#pragma once

#include "backend/mlx/plugin/call.hpp"

/* Each serves both operations of its kind. */
array convolve(Call &c);
array pool(Call &c);
array upsample(Call &c);
