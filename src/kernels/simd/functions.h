/* functions.h: elementary functions of any float, to a few units in the last place. NaN stays NaN. */
#pragma once

#include <math.h>

#define LOG2_E 1.44269504F

INLINE vf vf_round_half(vf x) {
    uint16_t halves[VL];
    vf_store_half(halves, x);
    return vf_load_half(halves);
}

INLINE void vf_store_rounded(float *to, vf x, size_t left, bool round) {
    vf_store_some(to, round ? vf_round_half(x) : x, left);
}

INLINE vi vf_is_nan(vf x) { return (vi)vf_abs(x) > 0x7F800000; }
INLINE vf vf_with_sign(vf size, vf sign) { return (vf)((vu)size | ((vu)sign & 0x80000000)); }
INLINE vf vf_greater_of(vf a, vf b) { return vf_select((a > b) | vf_is_nan(a), a, b); }
INLINE vf vf_lesser_of(vf a, vf b) { return vf_select((a < b) | vf_is_nan(a), a, b); }
INLINE vf vf_clip(vf x, vf low, vf high) { return vf_lesser_of(vf_greater_of(x, low), high); }

/* Ties to even. From 2^23 up every float is whole. */
INLINE vf vf_nearest(vf x) {
    vf size = vf_abs(x);
    return vf_with_sign(vf_select(size < 0x1p23F, (size + 0x1p23F) - 0x1p23F, size), x);
}

INLINE vf vf_floor(vf x) {
    vf nearest = vf_nearest(x);
    return vf_select(nearest > x, nearest - 1, nearest);
}

/* The terms come highest first. */
INLINE vf vf_polynomial(vf x, const float *terms, size_t count) {
    vf sum = vf_all(terms[0]);
    AN_UNROLL
    for (size_t i = 1; i < count; i++) sum = vf_fma(sum, x, vf_all(terms[i]));
    return sum;
}

/* e^rest * 2^whole. Scaling in two steps reaches both subnormals and infinity. */
INLINE vf vf_scaled_exp(vf rest, vf whole) {
    static const float terms[] = {1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 0.5F, 1, 1};
    vu power = vu_from_whole(whole), half = (vu)((vi)power >> 1);
    return vf_polynomial(rest, terms, 8) * (vf)((half + 127) << 23) * (vf)((power - half + 127) << 23);
}

INLINE vf vf_exp(vf x) {
    x = vf_clip(x, vf_all(-110), vf_all(90));
    vf whole = vf_round(x * LOG2_E);
    /* ln 2 in two parts, the first so short that its product is exact. */
    return vf_scaled_exp(vf_fma(whole, vf_all(-1.42860677e-6F), vf_fma(whole, vf_all(-0x1.62E4p-1F), x)), whole);
}

INLINE vf vf_any_exp2(vf x) {
    x = vf_clip(x, vf_all(-160), vf_all(130));
    vf whole = vf_round(x);
    return vf_scaled_exp((x - whole) * 0.693147181F, whole);
}

/* x = m * 2^e with m near 1, and log m = 2 atanh((m - 1) / (m + 1)). */
INLINE vf vf_log(vf x) {
    static const float terms[] = {2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3, 2};
    vi tiny = x < 0x1p-126F;
    vu bits = (vu)vf_select(tiny, x * 0x1p24F, x) - 0x3F3504F3;
    vf m = (vf)((bits & 0x7FFFFF) + 0x3F3504F3), e = vf_from_int(((vi)bits >> 23) - (tiny & 24)), s = (m - 1) / (m + 1);
    vf log = vf_fma(e, vf_all(0.693147181F), s * vf_polynomial(s * s, terms, 5));
    return vf_select(x > 0, vf_select(x < INFINITY, log, x), vf_select(x == 0, vf_all(-INFINITY), vf_all(NAN)));
}

INLINE vf vf_sigmoid(vf x) {
    vf small = vf_exp(-vf_abs(x));
    return vf_select(x < 0, small, vf_all(1)) / (small + 1);
}

/* Here and in erf, a series keeps the digits that cancel near zero. */
INLINE vf vf_tanh(vf x) {
    static const float terms[] = {-1382.F / 155925, 62.F / 2835, -17.F / 315, 2.F / 15, -1.F / 3, 1};
    vf size = vf_abs(x), small = vf_exp2(size * (-2 * LOG2_E));
    return vf_select(size < 0.4F, x * vf_polynomial(x * x, terms, 6), vf_with_sign((1 - small) / (1 + small), x));
}

/* 1 - erf(x) for x >= 0, within 2e-7, by Hastings' approximation. */
INLINE vf vf_erfc(vf x) {
    static const float terms[] = {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
    vf t = 1 / vf_fma(x, vf_all(0.3275911F), vf_all(1));
    return vf_polynomial(t, terms, 5) * t * vf_exp2(x * x * -LOG2_E);
}

INLINE vf vf_erf(vf x) {
    static const float terms[] = {-1.F / 1320, 1.F / 216, -1.F / 42, 1.F / 10, -1.F / 3, 1};
    vf size = vf_abs(x), series = x * 1.12837917F * vf_polynomial(x * x, terms, 6);
    return vf_select(size < 0.5F, series, vf_with_sign(1 - vf_erfc(size), x));
}

INLINE vf vf_gelu(vf x) {
    vf tail = 0.5F * vf_erfc(vf_abs(x) * 0.707106781F);
    return x * vf_select(x < 0, tail, 1 - tail);
}
