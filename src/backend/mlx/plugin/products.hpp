/* products.hpp: matrix products, and the quantised matrices that MLX multiplies as they are stored. */
#pragma once

#include "backend/mlx/plugin/call.hpp"

array linear(Call &c);
array matmul(Call &c);

/* Why MLX cannot hold this constexpr_scale_bias, or NULL. */
const char *quantized_matrix_problem(const an_op *op);
/* The whole matrix. MLX computes it only if an operation other than linear or gather reads it. */
array quantized_matrix(Call &c);
/* Some rows of the matrix that `op` defines. */
array quantized_rows(const Graph &graph, const an_op *op, const array &rows);
