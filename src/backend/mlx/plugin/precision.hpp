/* precision.hpp: the type in which a language model's products and attention are computed. */
#pragma once

enum class Precision {
    /* fp32, which is the only type that MLX's CPU multiplies quickly. Programs always use it. */
    full,
    /* Products in the weights' type and attention in the cache's, as mlx-lm computes them. It suits a GPU. */
    half,
};
