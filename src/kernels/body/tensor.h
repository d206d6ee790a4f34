/* tensor.h: the family of kernels/tensor.h. Define TENSOR_NAME to instantiate it. */
#include "kernels/simd/functions.h"

#include "kernels/body/image.h"
#include "kernels/body/map.h"
#include "kernels/body/product.h"

/* A square of VL by VL. Each round of zips moves one bit of the row's number into the lane's. */
INLINE void transpose_square(float *to, ptrdiff_t to_stride, const float *from, ptrdiff_t from_stride) {
    vu rows[VL], zipped[VL];
    AN_UNROLL
    for (size_t i = 0; i < VL; i++) rows[i] = vu_load(from + (ptrdiff_t)i * from_stride);
    AN_UNROLL
    for (size_t level = 0; level < 4; level++) {
        if (1U << level >= VL) continue;
        AN_UNROLL
        for (size_t i = 0; i < VL; i++) zipped[i] = vu_zip(rows[i / 2], rows[i / 2 + VL / 2], i % 2);
        AN_UNROLL
        for (size_t i = 0; i < VL; i++) rows[i] = zipped[i];
    }
    AN_UNROLL
    for (size_t i = 0; i < VL; i++) vu_store(to + (ptrdiff_t)i * to_stride, rows[i]);
}

KERNEL void tensor_copy(float *to, ptrdiff_t to_stride, const float *from, ptrdiff_t row_stride,
                        ptrdiff_t column_stride, size_t rows, size_t columns) {
    const ptrdiff_t lanes = VL, height = (ptrdiff_t)rows, width = (ptrdiff_t)columns;
    bool transposes = row_stride == 1 && column_stride != 1;
    ptrdiff_t squared = transposes ? height / lanes * lanes : 0; /* the rows that go as transposed squares */
    ptrdiff_t whole = width / lanes * lanes;
    for (ptrdiff_t r = 0; r < squared; r += lanes)
        for (ptrdiff_t c = 0; c < whole; c += lanes)
            transpose_square(to + r * to_stride + c, to_stride, from + r + c * column_stride, column_stride);
    for (ptrdiff_t r = whole == width ? squared : 0; r < height; r++) {
        const float *row = from + r * row_stride;
        float *out = to + r * to_stride;
        ptrdiff_t c = r < squared ? whole : 0;
        if (column_stride == 1)
            for (; c < whole; c += lanes) vu_store(out + c, vu_load(row + c));
        if (column_stride == 0)
            for (; c < whole; c += lanes) vu_store(out + c, vu_repeat(row));
        for (; c < width; c++) memcpy(out + c, row + c * column_stride, sizeof(float));
    }
}

KERNEL void tensor_from_half(float *out, const void *halves, size_t count) {
    size_t i = 0;
    for (; i + VL <= count; i += VL) vf_store(out + i, vf_load_half((const uint8_t *)halves + 2 * i));
    for (; i < count; i++) out[i] = an_encoding_element(AN_W_F16, halves, i);
}

/* The lanes past the end of a row are `filler`. */
INLINE vf load_filled(const float *from, size_t left, vf filler) {
    if (__builtin_expect(left >= VL, 1)) return vf_load(from);
    return vf_select(lane_numbers() < (int32_t)left, vf_load_some(from, left), filler);
}

INLINE void softmax_row(float *out, const float *x, size_t count, bool round, an_pace pace) {
    vf lowest = vf_all(-INFINITY), peak = lowest, total = vf_all(0);
    for (size_t i = 0; i < count && !an_stops_at(pace, i); i += VL)
        peak = vf_max(peak, load_filled(x + i, count - i, lowest));
    peak = vf_largest(peak);
    for (size_t i = 0; i < count && !an_stops_at(pace, i); i += VL) {
        vf weight = vf_exp2((load_filled(x + i, count - i, lowest) - peak) * LOG2_E);
        vf_store_some(out + i, weight, count - i);
        total += weight;
    }
    vf factor = 1 / vf_total(total);
    for (size_t i = 0; i < count && !an_stops_at(pace, i); i += VL)
        vf_store_rounded(out + i, vf_load_some(out + i, count - i) * factor, count - i, round);
}

KERNEL __attribute__((noinline)) void long_softmax(float *out, const float *x, size_t count, bool round, an_pace pace) {
    softmax_row(out, x, count, round, pace);
}

KERNEL void tensor_softmax(float *out, const float *x, size_t count, bool round, an_pace pace) {
    if (count <= AN_STRETCH)
        softmax_row(out, x, count, round, UNWATCHED);
    else
        long_softmax(out, x, count, round, pace);
}

/* The mean of (x - centre), or of its square. Summing in blocks keeps a long row's rounding small. */
INLINE vf mean_from(const float *x, size_t count, vf centre, bool squared, an_pace pace) {
    enum { BLOCK = 1024 };
    vf total = vf_all(0);
    for (size_t start = 0; start < count && !an_stops_at(pace, start); start += BLOCK) {
        vf sum = vf_all(0);
        for (size_t i = start; i < count && i < start + BLOCK; i += VL) {
            vf distance = load_filled(x + i, count - i, centre) - centre;
            sum = squared ? vf_fma(distance, distance, sum) : sum + distance;
        }
        total += sum;
    }
    return vf_total(total) / (float)count;
}

INLINE void layer_norm_row(float *out, const float *x, const float *gamma, const float *beta, float epsilon,
                           size_t count, bool round, an_pace pace) {
    vf mean = mean_from(x, count, vf_all(0), false, pace);
    vf variance = mean_from(x, count, mean, true, pace);
    /* An overflow must show as NaN: dividing by infinity would give a plausible row of zeros. */
    vf factor = 1 / vf_sqrt(variance + epsilon) + variance * 0;
    for (size_t i = 0; i < count && !an_stops_at(pace, i); i += VL) {
        vf y = (vf_load_some(x + i, count - i) - mean) * factor;
        if (gamma) y *= vf_load_some(gamma + i, count - i);
        if (beta) y += vf_load_some(beta + i, count - i);
        vf_store_rounded(out + i, y, count - i, round);
    }
}

KERNEL __attribute__((noinline)) void long_layer_norm(float *out, const float *x, const float *gamma, const float *beta,
                                                      float epsilon, size_t count, bool round, an_pace pace) {
    layer_norm_row(out, x, gamma, beta, epsilon, count, round, pace);
}

KERNEL void tensor_layer_norm(float *out, const float *x, const float *gamma, const float *beta, float epsilon,
                              size_t count, bool round, an_pace pace) {
    if (count <= AN_STRETCH)
        layer_norm_row(out, x, gamma, beta, epsilon, count, round, UNWATCHED);
    else
        long_layer_norm(out, x, gamma, beta, epsilon, count, round, pace);
}

const an_tensor_kernels TENSOR_NAME = {
    .width = PANEL_WIDTH,
    .product = tensor_product,
    .copy = tensor_copy,
    .from_half = tensor_from_half,
    .map = tensor_map,
    .softmax = tensor_softmax,
    .layer_norm = tensor_layer_norm,
    .taps = tensor_taps,
    .long_taps = tensor_long_taps,
    .winograd_input = tensor_winograd_input,
    .winograd_output = tensor_winograd_output,
};
