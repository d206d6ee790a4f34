/* window.h: what convolutions and pools share. They all write their channels last. */
#pragma once

#include "backend/cpu/ops/core/node.h"

/* The order of the axes of [N, C, ...] with the channels last. */
const int *an_window_channels_last(int rank);
/* Makes the channels of a view contiguous, in scratch memory if they are not. */
an_code an_window_gather_channels(an_cpu_context *ctx, an_view *x);

/* Reduces each window of each channel on its own, leaving out the padding. */
typedef struct {
    const an_window *window;
    an_view x, out;
    an_taps taps;       /* the operation and any weights, which are [kernel..., C] */
    bool average;       /* a sum is divided by the positions in its window */
    bool count_padding; /* those include the padding */
} an_window_sweep;

an_code an_window_sweep_run(an_cpu_context *ctx, an_window_sweep *sweep);
