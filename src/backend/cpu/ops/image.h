/* image.h: what convolutions and pools share. They all write their channels last. */
#pragma once

#include "backend/cpu/ops/gemm.h"

/* The order of the axes of [N, C, ...] with the channels last. */
const int *an_channels_last(int rank);
/* Makes the channels of a view contiguous, in scratch memory if they are not. */
an_code an_gather_channels(an_graph *graph, an_view *x);

/* Reduces each window of each channel on its own, without the padding. `taps` has the operation and any weights, which
 * are [kernel..., C]. A sum is divided by the positions in the window if `average` is set, with or without the padding.
 */
typedef struct {
    const an_window *window;
    an_view x, out;
    an_taps taps;
    bool average, count_padding;
} an_sweep;

an_code an_sweep_windows(an_graph *graph, an_sweep *sweep);

/* A 3x3 convolution with strides of 1 as Winograd's F(2x2, 3x3), which needs 16 products where the plain form has 36.
 */
bool an_winograd_suits(const an_op *op, const an_window *window);
an_code an_winograd_arrange(an_graph *graph, const an_node *node, const an_view *weights, an_factor *out,
                            size_t *count);
an_code an_winograd(an_graph *graph, const an_window *window, an_view x, const an_factor *w, const float *bias,
                    const an_cell *out);
