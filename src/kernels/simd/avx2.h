/* avx2.h: 16 registers of 32 bytes. simd/portable.h says what each function means. */
#pragma once

#include <immintrin.h>

#define VB 32
#define KERNEL_TARGET __attribute__((target("avx2,fma,f16c")))
#include "kernels/simd/types.h"

#define FLOAT_ROWS 3
#define INTEGER_ROWS 2

/* Given the intrinsic, gcc passes a tile's sums from register to register, and spills some. */
INLINE vf vf_fma(vf a, vf b, vf c) {
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
    return c;
}

INLINE vf vf_sqrt(vf x) { return _mm256_sqrt_ps(x); }
INLINE vf vf_max(vf a, vf b) { return _mm256_max_ps(a, b); }
INLINE vf vf_min(vf a, vf b) { return _mm256_min_ps(a, b); }

INLINE vf vf_swap(vf v, size_t distance) {
    if (distance == 4) return _mm256_permute2f128_ps(v, v, 1);
    return distance == 2 ? _mm256_permute_ps(v, 0x4E) : _mm256_permute_ps(v, 0xB1);
}

INLINE vu vu_zip(vu a, vu b, bool second) {
    __m256i low = _mm256_unpacklo_epi32((__m256i)a, (__m256i)b), high = _mm256_unpackhi_epi32((__m256i)a, (__m256i)b);
    return (vu)(second ? _mm256_permute2x128_si256(low, high, 0x31) : _mm256_permute2x128_si256(low, high, 0x20));
}

INLINE vu vu_load_16(const void *from) { return (vu)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)); }

INLINE void vu_store_16(void *to, vu v) {
    _mm_storeu_si128(to, _mm_packus_epi32(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1)));
}

INLINE void vu_store_8(void *to, vu v) {
    __m128i words = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1));
    _mm_storel_epi64(to, _mm_packs_epi16(words, words));
}

INLINE vf vf_load_half(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }
INLINE void vf_store_half(void *to, vf v) { _mm_storeu_si128(to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)); }
INLINE bool vu_any(vu v) { return !_mm256_testz_si256((__m256i)v, (__m256i)v); }
INLINE vu vb_lookup(vu table, vu indices) { return (vu)_mm256_shuffle_epi8((__m256i)table, (__m256i)indices); }

INLINE vu vb_zip(vu a, vu b, bool second) {
    return (vu)(second ? _mm256_unpackhi_epi8((__m256i)a, (__m256i)b) : _mm256_unpacklo_epi8((__m256i)a, (__m256i)b));
}

INLINE vu vb_unzip(vu a, vu b, bool odd) {
    return (vu)_mm256_packus_epi16((__m256i)(a >> 8 * odd & 0xFF00FF), (__m256i)(b >> 8 * odd & 0xFF00FF));
}

/* There is no dot product of four bytes, only its two halves, which body/integer_pairs.h uses apart. */
#define BYTE_PAIRS 1
#define SIGNED_WEIGHTS 1

INLINE vu vb_abs(vu v) { return (vu)_mm256_abs_epi8((__m256i)v); }
INLINE vu vb_negative(vu v) { return (vu)_mm256_cmpgt_epi8(_mm256_setzero_si256(), (__m256i)v); }

/* In each 16 bits, the sum of two products of an unsigned and a signed byte. It saturates. */
INLINE vu vb_pairs(vu unsigned_bytes, vu signed_bytes) {
    return (vu)_mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes);
}

/* Without the empty statements, the compiler regroups the additions and spills every product. */
INLINE vu vu_add_16(vu sums, vu more) {
    sums = (vu)_mm256_add_epi16((__m256i)sums, (__m256i)more);
    __asm__("" : "+x"(sums));
    return sums;
}

/* Adds each lane's two signed halves. */
INLINE vu vu_add_halves(vu sums, vu pairs) {
    sums += (vu)_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi16(1));
    __asm__("" : "+x"(sums));
    return sums;
}

#include "kernels/simd/math.h"
