/* image.h: windows over pixels whose channels are contiguous. Part of tensor.h. */

/* Short work gets a copy of its code with this pace, from which the compiler removes every check. */
#define UNWATCHED ((an_pace){0})

INLINE vf window_of(const an_taps *t, an_taps_op op, size_t channel, an_pace pace) {
    size_t left = t->channels - channel;
    vf sum = vf_all(op == AN_TAPS_MAX ? -INFINITY : 0);
    size_t visited = 0;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)t->count[0]; i++)
        for (ptrdiff_t j = 0; j < (ptrdiff_t)t->count[1]; j++)
            for (ptrdiff_t k = 0; k < (ptrdiff_t)t->count[2]; k++) {
                if (an_stops_at(pace, visited)) return sum;
                visited++;
                vf x = vf_load_some(t->x + channel + i * t->x_step[0] + j * t->x_step[1] + k * t->x_step[2], left);
                if (op == AN_TAPS_WEIGHTED) {
                    const float *w = t->w + channel + i * t->w_step[0] + j * t->w_step[1] + k * t->w_step[2];
                    sum = vf_fma(x, vf_load_some(w, left), sum);
                } else {
                    sum = op == AN_TAPS_MAX ? vf_greater_of(x, sum) : sum + x;
                }
            }
    return sum;
}

INLINE void reduce_windows(float *out, const an_taps *taps, an_pace pace) {
    an_taps t = *taps;
    size_t window = t.count[0] * t.count[1] * t.count[2];
    if (pace.watch && !window) t.count[0] = 0; /* its other axes may still be long */
    for (size_t c = 0; c < t.channels && !an_stops_after(pace, VL + window); c += VL) {
        vf sum = t.op == AN_TAPS_MAX   ? window_of(&t, AN_TAPS_MAX, c, pace)
                 : t.op == AN_TAPS_SUM ? window_of(&t, AN_TAPS_SUM, c, pace)
                                       : window_of(&t, AN_TAPS_WEIGHTED, c, pace);
        sum *= t.factor;
        if (t.bias) sum += vf_load_some(t.bias + c, t.channels - c);
        vf_store_rounded(out + c, sum, t.channels - c, t.round);
    }
}

KERNEL void tensor_taps(float *out, const an_taps *taps) { reduce_windows(out, taps, UNWATCHED); }
KERNEL void tensor_long_taps(float *out, const an_taps *taps, an_pace pace) { reduce_windows(out, taps, pace); }

INLINE void winograd_input_four(vf *d, size_t step) {
    vf d0 = d[0], d1 = d[step], d2 = d[2 * step], d3 = d[3 * step];
    d[0] = d0 - d2;
    d[step] = d1 + d2;
    d[2 * step] = d2 - d1;
    d[3 * step] = d1 - d3;
}

INLINE void winograd_input_vector(float *to, size_t plane, const float *const pixels[16], size_t c, size_t left) {
    vf d[16];
    AN_UNROLL
    for (size_t i = 0; i < 16; i++) d[i] = vf_load_some(pixels[i] + c, left);
    AN_UNROLL
    for (size_t i = 0; i < 4; i++) winograd_input_four(d + i, 4);
    AN_UNROLL
    for (size_t i = 0; i < 4; i++) winograd_input_four(d + 4 * i, 1);
    AN_UNROLL
    for (size_t i = 0; i < 16; i++) vf_store_some(to + i * plane + c, d[i], left);
}

KERNEL void tensor_winograd_input(float *to, size_t plane, const float *const pixels[16], size_t channels) {
    size_t c = 0;
    for (; c + VL <= channels; c += VL) winograd_input_vector(to, plane, pixels, c, VL);
    if (c < channels) winograd_input_vector(to, plane, pixels, c, channels - c);
}

INLINE void winograd_output_four(vf *m, size_t step) {
    m[0] = m[0] + m[step] + m[2 * step];
    m[step] = m[step] - m[2 * step] - m[3 * step];
}

INLINE void winograd_output_vector(float *const pixels[4], const float *from, size_t plane, const float *bias, size_t c,
                                   size_t left, bool round) {
    vf m[16], offset = bias ? vf_load_some(bias + c, left) : vf_all(0);
    AN_UNROLL
    for (size_t i = 0; i < 16; i++) m[i] = vf_load_some(from + i * plane + c, left);
    AN_UNROLL
    for (size_t i = 0; i < 4; i++) winograd_output_four(m + i, 4);
    winograd_output_four(m, 1);
    winograd_output_four(m + 4, 1);
    AN_UNROLL
    for (size_t i = 0; i < 4; i++)
        if (pixels[i]) vf_store_rounded(pixels[i] + c, m[i / 2 * 4 + i % 2] + offset, left, round);
}

KERNEL void tensor_winograd_output(float *const pixels[4], const float *from, size_t plane, const float *bias,
                                   size_t channels, bool round) {
    size_t c = 0;
    for (; c + VL <= channels; c += VL) winograd_output_vector(pixels, from, plane, bias, c, VL, round);
    if (c < channels) winograd_output_vector(pixels, from, plane, bias, c, channels - c, round);
}
