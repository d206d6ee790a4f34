/* portable.h: the vector functions in plain C, for processors that have no file of their own. It is also their
 * definition. */
#pragma once

#include <math.h>

#define VB 16
#define KERNEL_TARGET
#define KEEP_LOOPS
#include "kernels/simd/types.h"

#define FLOAT_ROWS 1
#define INTEGER_ROWS 1

/* a * b + c, rounded once where the processor can. */
INLINE vf vf_fma(vf a, vf b, vf c) { return a * b + c; }

INLINE vf vf_sqrt(vf x) { return (vf){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }

/* With a NaN these two may give either operand. */
INLINE vf vf_max(vf a, vf b) { return (vf)(((a > b) & (vi)a) | (~(a > b) & (vi)b)); }
INLINE vf vf_min(vf a, vf b) { return -vf_max(-a, -b); }

/* Lane i takes lane i ^ distance. */
INLINE vf vf_swap(vf v, size_t distance) {
    return (vf){v[distance], v[1 ^ distance], v[2 ^ distance], v[3 ^ distance]};
}

/* The lanes of the first halves, or of the second, alternately. */
INLINE vu vu_zip(vu a, vu b, bool second) {
    return second ? (vu){a[2], b[2], a[3], b[3]} : (vu){a[0], b[0], a[1], b[1]};
}

INLINE vu vu_load_16(const void *from) {
    uint16_t n[VL];
    memcpy(n, from, sizeof n);
    return (vu){n[0], n[1], n[2], n[3]};
}

/* Each lane must fit: in 16 unsigned bits, or in 8 signed ones. */
INLINE void vu_store_16(void *to, vu v) {
    uint16_t n[VL] = {(uint16_t)v[0], (uint16_t)v[1], (uint16_t)v[2], (uint16_t)v[3]};
    memcpy(to, n, sizeof n);
}

INLINE void vu_store_8(void *to, vu v) {
    for (size_t i = 0; i < VL; i++) ((uint8_t *)to)[i] = (uint8_t)v[i];
}

INLINE vf vf_load_half(const void *from) {
    vf v = {0};
    for (size_t i = 0; i < VL; i++) v[i] = an_encoding_element(AN_W_F16, from, i);
    return v;
}

INLINE void vf_store_half(void *to, vf v) {
    vu halves = {0};
    for (size_t i = 0; i < VL; i++) halves[i] = an_float_to_half(v[i]);
    vu_store_16(to, halves);
}

INLINE bool vu_any(vu v) { return (v[0] | v[1] | v[2] | v[3]) != 0; }

/* The byte functions work within each 16 bytes, so that layouts do not depend on the vector's width. */

/* Indices are below 16. */
INLINE vu vb_lookup(vu table, vu indices) {
    vb out = {0};
    for (size_t i = 0; i < 16; i++) out[i] = ((vb)table)[((vb)indices)[i]];
    return (vu)out;
}

INLINE vu vb_zip(vu a, vu b, bool second) {
    vb out = {0};
    for (size_t i = 0; i < 16; i++) out[i] = ((vb)(i % 2 ? b : a))[i / 2 + (second ? 8 : 0)];
    return (vu)out;
}

/* The even or the odd bytes of a, then those of b. */
INLINE vu vb_unzip(vu a, vu b, bool odd) {
    vb out = {0};
    for (size_t i = 0; i < 16; i++) out[i] = ((vb)(i < 8 ? a : b))[i % 8 * 2 + odd];
    return (vu)out;
}

/* Adds to each lane the products of its four bytes; those of x are signed and never -128. The weights are read as
 * signed where SIGNED_WEIGHTS is set, and otherwise as unsigned. A set with BYTE_PAIRS has no such function. */
#define BYTE_PAIRS 0
#define SIGNED_WEIGHTS 0
INLINE vu vb_dot(vu w, vu x, vu sums) {
    for (unsigned bit = 0; bit < 32; bit += 8) sums += (w >> bit & 255) * (vu)((vi)(x << (24 - bit)) >> 24);
    return sums;
}

#include "kernels/simd/math.h"
