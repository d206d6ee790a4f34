/* row.h: work on one row of fp32 at a time. Define ROW_NAME to instantiate it. */
#include <math.h>

KERNEL void row_add(float *out, const float *x, const float *y, size_t count) {
    for (size_t i = 0; i < count; i += VL)
        vf_store_some(out + i, vf_load_some(x + i, count - i) + vf_load_some(y + i, count - i), count - i);
}

KERNEL void row_mul(float *out, const float *x, const float *y, size_t count) {
    for (size_t i = 0; i < count; i += VL)
        vf_store_some(out + i, vf_load_some(x + i, count - i) * vf_load_some(y + i, count - i), count - i);
}

KERNEL void row_scale(float *out, const float *x, float factor, size_t count) {
    for (size_t i = 0; i < count; i += VL) vf_store_some(out + i, vf_load_some(x + i, count - i) * factor, count - i);
}

KERNEL void row_swiglu(float *out, const float *gate, const float *up, size_t count) {
    for (size_t i = 0; i < count; i += VL) {
        vf x = vf_load_some(gate + i, count - i);
        vf small = vf_exp2(vf_abs(x) * -1.44269504F);
        vf silu = vf_select(x < 0, x * small, x) / (small + 1);
        vf_store_some(out + i, up ? silu * vf_load_some(up + i, count - i) : silu, count - i);
    }
}

KERNEL void row_rms_norm(float *out, const float *x, const float *gamma, float epsilon, size_t count) {
    AN_ASSERT(count > 0);
    vf squares = vf_all(0);
    for (size_t i = 0; i < count; i += VL) {
        vf v = vf_load_some(x + i, count - i);
        squares = vf_fma(v, v, squares);
    }
    float mean = vf_total(squares)[0] / (float)count;
    /* An overflow must show as NaN: dividing by infinity would give a plausible row of zeros. */
    float factor = 1 / sqrtf(mean + epsilon) + mean * 0;
    for (size_t i = 0; i < count; i += VL)
        vf_store_some(out + i, vf_load_some(x + i, count - i) * factor * vf_load_some(gamma + i, count - i), count - i);
}

KERNEL void row_rope(float *out, const float *x, const float *cos_sin, size_t half) {
    AN_ASSERT(out != x);
    for (size_t i = 0; i < half; i += VL) {
        vf a = vf_load_some(x + i, half - i), b = vf_load_some(x + half + i, half - i);
        vf cosine = vf_load_some(cos_sin + i, half - i), sine = vf_load_some(cos_sin + half + i, half - i);
        vf_store_some(out + i, vf_fma(a, cosine, -(b * sine)), half - i);
        vf_store_some(out + half + i, vf_fma(b, cosine, a * sine), half - i);
    }
}

KERNEL void row_to_half(uint16_t *out, const float *x, size_t count) {
    size_t i = 0;
    for (; i + VL <= count; i += VL) vf_store_half(out + i, vf_load(x + i));
    for (; i < count; i++) out[i] = an_float_to_half(x[i]);
}

KERNEL an_softmax_state row_softmax_segment(float scores[AN_SEGMENT], size_t valid) {
    AN_ASSERT(valid <= AN_SEGMENT);
    for (size_t i = valid / VL * VL; i < AN_SEGMENT; i += VL) {
        vi inside = lane_numbers() + (int32_t)i < (int32_t)valid;
        vf_store(scores + i, vf_select(inside, vf_load(scores + i), vf_all(-INFINITY)));
    }
    vf peak = vf_load(scores), total = vf_all(0);
    for (size_t i = VL; i < AN_SEGMENT; i += VL) peak = vf_max(peak, vf_load(scores + i));
    peak = vf_largest(peak);
    for (size_t i = 0; i < AN_SEGMENT; i += VL) {
        vf weight = vf_exp2(vf_load(scores + i) - peak);
        vf_store(scores + i, weight);
        total += weight;
    }
    return (an_softmax_state){.peak = peak[0], .total = vf_total(total)[0]};
}

KERNEL void row_softmax_merge(an_softmax_state *so_far, float *values, an_softmax_state more, const float *more_values,
                              size_t count) {
    bool higher = more.peak > so_far->peak;
    vf lesser = vf_exp2(-vf_abs(vf_all(more.peak - so_far->peak)));
    vf keep = higher ? lesser : vf_all(1), take = higher ? vf_all(1) : lesser;
    for (size_t i = 0; i < count; i += VL) {
        vf taken = vf_load_some(more_values + i, count - i) * take;
        vf_store_some(values + i, vf_fma(vf_load_some(values + i, count - i), keep, taken), count - i);
    }
    *so_far = (an_softmax_state){.peak = higher ? more.peak : so_far->peak,
                                 .total = so_far->total * keep[0] + more.total * take[0]};
}

KERNEL float row_ceiling(const float *estimates, const float *bounds, float a, float b) {
    vf top = vf_all(-INFINITY);
    for (size_t i = 0; i < AN_PANEL; i += VL)
        top = vf_max(top, vf_load(estimates + i) + (vf_load(bounds + i) * a + vf_load(bounds + AN_PANEL + i) * b));
    return vf_largest(top)[0];
}

KERNEL uint32_t row_read(const uint8_t *memory, size_t size) {
    AN_ASSERT(size % 256 == 0);
    vu seen = vu_all(0);
    for (size_t at = 0; at < size; at += 256) {
        prefetch_far(memory, at + AN_PREFETCH, 256);
        AN_UNROLL
        for (size_t i = 0; i < 256; i += VB) seen |= vu_load(memory + at + i);
    }
    return vu_any(seen);
}

const an_row_kernels ROW_NAME = {
    .add = row_add,
    .mul = row_mul,
    .scale = row_scale,
    .swiglu = row_swiglu,
    .rms_norm = row_rms_norm,
    .rope = row_rope,
    .to_half = row_to_half,
    .softmax_segment = row_softmax_segment,
    .softmax_merge = row_softmax_merge,
    .ceiling = row_ceiling,
    .read = row_read,
};
