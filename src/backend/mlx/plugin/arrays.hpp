/* arrays.hpp: anneal's types and memory as MLX arrays. */
#pragma once

#include <mlx/ops.h>
#include <mlx/transforms.h>

#include "backend/mlx/plugin/worker.hpp"

extern "C" {
#include "ir/type.h"
}

namespace mx = mlx::core;
using mx::array;

mx::Dtype dtype_of(an_dtype dtype);
mx::Shape shape_of(const an_type &type);
array from_memory(const an_type &type, const void *data);
/* Evaluated and row-major, so that data() can be read. */
array readable(const array &x);
/* The elements at start, start + step, ... on one axis. */
array stepped(const array &x, int axis, int64_t start, int64_t step, int64_t count);
/* `count` consecutive elements of one axis, without a copy. */
inline array range_of(const array &x, int axis, int64_t start, int64_t count) {
    return stepped(x, axis, start, 1, count);
}
