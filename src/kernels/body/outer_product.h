/* outer_product.h: the inner loop of every matrix product. */
#pragma once

/* Adds one step of k to a tile's sums, which are `sums[rows][vectors]`:
 *
 *     sums[r][v] = multiply_add(weights for v, activations for r, sums[r][v])
 *
 * `weights` and `activations` are expressions of `index`, which stands for v in the first and for r in the second. Each
 * is loaded once. Whichever operand needs fewer registers is held in them, and the other streams past. It is a macro so
 * that it serves both floats and integers, and so that the loops unroll around the caller's own loads. */
#define ADD_OUTER_PRODUCT(sums, rows, vectors, multiply_add, weights, activations)                                     \
    do {                                                                                                               \
        bool hold_weights = (vectors) <= (rows);                                                                       \
        size_t held_count = hold_weights ? (vectors) : (rows);                                                         \
        size_t streamed_count = hold_weights ? (rows) : (vectors);                                                     \
        __typeof__((sums)[0]) held;                                                                                    \
        AN_UNROLL                                                                                                      \
        for (size_t index = 0; index < held_count; index++) held[index] = hold_weights ? (weights) : (activations);    \
        AN_UNROLL                                                                                                      \
        for (size_t index = 0; index < streamed_count; index++) {                                                      \
            __typeof__(held[0]) streamed = hold_weights ? (activations) : (weights);                                   \
            AN_UNROLL                                                                                                  \
            for (size_t at = 0; at < held_count; at++) {                                                               \
                __typeof__(held[0]) *sum = hold_weights ? &(sums)[index][at] : &(sums)[at][index];                     \
                *sum = multiply_add(hold_weights ? held[at] : streamed, hold_weights ? streamed : held[at], *sum);     \
            }                                                                                                          \
        }                                                                                                              \
    } while (0)
