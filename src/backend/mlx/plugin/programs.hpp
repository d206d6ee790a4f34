/* programs.hpp: MIL programs on MLX. */
#pragma once

extern "C" {
#include "backend/runner.h"
}

extern const an_runner mlx_runner;
