/* math.h: helpers over any instruction set's vectors. */
#pragma once

INLINE vi lane_numbers(void) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vi)vu_load(numbers);
}

INLINE vf vf_select(vi mask, vf yes, vf no) { return (vf)((mask & (vi)yes) | (~mask & (vi)no)); }
INLINE vf vf_abs(vf x) { return (vf)((vu)x & 0x7FFFFFFF); }
INLINE vf vf_from_int(vi x) { return __builtin_convertvector(x, vf); }

/* The `left` floats that remain, if they are fewer than a vector; missing lanes are zero. */
INLINE vf vf_load_some(const float *from, size_t left) {
    if (__builtin_expect(left >= VL, 1)) return vf_load(from);
    float part[VL] = {0};
    memcpy(part, from, left * sizeof(float));
    return vf_load(part);
}

INLINE void vf_store_some(float *to, vf v, size_t left) {
    if (__builtin_expect(left >= VL, 1)) {
        vf_store(to, v);
        return;
    }
    float part[VL];
    vf_store(part, v);
    memcpy(to, part, left * sizeof(float));
}

/* These two leave the result in every lane. */
INLINE vf vf_total(vf v) {
    AN_UNROLL
    for (size_t level = 0; level < 4; level++)
        if (1U << level < VL) v += vf_swap(v, 1U << level);
    return v;
}

INLINE vf vf_largest(vf v) {
    AN_UNROLL
    for (size_t level = 0; level < 4; level++)
        if (1U << level < VL) v = vf_max(v, vf_swap(v, 1U << level));
    return v;
}

/* Adding this to a small float rounds it to the nearest integer, which then stands in the sum's low bits. */
#define ROUNDER 0x1.8p23F

INLINE vf vf_round(vf x) { return (x + ROUNDER) - ROUNDER; }
INLINE vu vu_from_whole(vf x) { return (vu)(x + ROUNDER) - (vu)vf_all(ROUNDER); }

/* The nearest bf16, ties to even, in the high half of each lane. */
INLINE vu vf_round_bf16(vf x) {
    vu bits = (vu)x, rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return (vu)vf_select((vi)(bits & 0x7FFFFFFF) > 0x7F800000, (vf)(bits | 0x400000), (vf)rounded) & 0xFFFF0000;
}

/* 2^x for x <= 0, within 3e-7. Below 2^-80 it is zero, so that no product turns subnormal and slow. NaN stays NaN. */
INLINE vf vf_exp2(vf x) {
    vf shifted = x + ROUNDER, fraction = x - (shifted - ROUNDER);
    vf p = vf_all(1.5403530e-4F);
    p = vf_fma(p, fraction, vf_all(1.3333558e-3F));
    p = vf_fma(p, fraction, vf_all(9.6181291e-3F));
    p = vf_fma(p, fraction, vf_all(5.5504109e-2F));
    p = vf_fma(p, fraction, vf_all(0.24022651F));
    p = vf_fma(p, fraction, vf_all(0.69314718F));
    p = vf_fma(p, fraction, vf_all(1));
    vf power = (vf)(((vu)shifted + 127) << 23);
    return (vf)(~(x < -80) & (vi)(p * power));
}

/* Vector v of a plain array of 32 F32, F16 or BF16 numbers. */
INLINE vf vf_load_as(an_encoding type, const uint8_t *array, size_t v) {
    if (type == AN_W_BF16) return (vf)(vu_load_16(array + v * VB / 2) << 16);
    return type == AN_W_F16 ? vf_load_half(array + v * VB / 2) : vf_load(array + v * VB);
}

/* Vector v of column k of an F32, F16 or BF16 panel. */
INLINE vf panel_column(an_encoding encoding, const uint8_t *panel, size_t k, size_t v) {
    if (encoding != AN_W_BF16) return vf_load_as(encoding, panel + k * (encoding == AN_W_F32 ? 128 : 64), v);
    vu pair = vu_load(panel + k / 2 * 128 + v * VB);
    return (vf)(k % 2 ? pair & 0xFFFF0000 : pair << 16);
}

/* The Hadamard transform across a power of two of vectors, at most 16, lane by lane. */
INLINE void hadamard_across(vf *x, size_t count) {
    AN_UNROLL
    for (size_t level = 0; level < 4; level++) {
        AN_UNROLL
        for (size_t i = 0; i < count; i++) {
            size_t other = i | 1U << level;
            if (other == i || other >= count) continue;
            vf a = x[i], b = x[other];
            x[i] = a + b;
            x[other] = a - b;
        }
    }
}

/* The address is computed as a number, since it may lie past the end of an object. */
INLINE const void *address_after(const void *base, size_t offset) {
    return (const void *)((uintptr_t)base + offset); /* NOLINT(performance-no-int-to-ptr) */
}

/* Prefetches into the first-level cache. It is for data that some cache holds already. */
INLINE void prefetch_near(const void *base, size_t offset, size_t bytes) {
    AN_UNROLL
    for (size_t line = 0; line < bytes; line += 64) __builtin_prefetch(address_after(base, offset + line), 0, 3);
}

/* Prefetches from memory into the second-level cache. The first level has too few miss buffers to cover memory's
 * latency: asking there stalls the arithmetic, and costs up to a quarter of the decoding speed on Zen 4. */
INLINE void prefetch_far(const void *base, size_t offset, size_t bytes) {
    AN_UNROLL
    for (size_t line = 0; line < bytes; line += 64) __builtin_prefetch(address_after(base, offset + line), 0, 2);
}

/* Calls body(arguments, rows) with `rows` as a constant, up to `most`. */
#define ROWS_CASE(n, most, body, ...)                                                                                  \
    case n:                                                                                                            \
        if ((n) <= (most)) body(__VA_ARGS__, (n) <= (most) ? (n) : 1);                                                 \
        break
#define FOR_ROWS(rows, ...)                                                                                            \
    switch (rows) {                                                                                                    \
        ROWS_CASE(1, __VA_ARGS__);                                                                                     \
        ROWS_CASE(2, __VA_ARGS__);                                                                                     \
        ROWS_CASE(3, __VA_ARGS__);                                                                                     \
        ROWS_CASE(4, __VA_ARGS__);                                                                                     \
        ROWS_CASE(5, __VA_ARGS__);                                                                                     \
        ROWS_CASE(6, __VA_ARGS__);                                                                                     \
        ROWS_CASE(7, __VA_ARGS__);                                                                                     \
        ROWS_CASE(8, __VA_ARGS__);                                                                                     \
        ROWS_CASE(9, __VA_ARGS__);                                                                                     \
        ROWS_CASE(10, __VA_ARGS__);                                                                                    \
        ROWS_CASE(11, __VA_ARGS__);                                                                                    \
        ROWS_CASE(12, __VA_ARGS__);                                                                                    \
    default: break;                                                                                                    \
    }
