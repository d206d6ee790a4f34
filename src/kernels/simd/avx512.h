/* avx512.h: 32 registers of 64 bytes. simd/portable.h says what each function means.
 *
 * The including file names any further extension in AVX512_EXTRA. With AN_SIMDE the instructions are emulated, so that
 * tests run on any x86 machine. */
#pragma once

#define VB 64
#ifdef AN_SIMDE
#include "kernels/simd/avx512_emulated.h"
#define KERNEL_TARGET
#else
#include <immintrin.h>
#define KERNEL_TARGET __attribute__((target("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl" AVX512_EXTRA)))
#endif
#include "kernels/simd/types.h"

#define FLOAT_ROWS 12
#define INTEGER_ROWS 12

INLINE vf vf_fma(vf a, vf b, vf c) {
#ifdef AN_SIMDE
    return _mm512_fmadd_ps(a, b, c);
#else
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b)); /* with the intrinsic, gcc spills a tile's sums */
    return c;
#endif
}

INLINE vf vf_sqrt(vf x) { return _mm512_sqrt_ps(x); }
INLINE vf vf_max(vf a, vf b) { return _mm512_max_ps(a, b); }
INLINE vf vf_min(vf a, vf b) { return _mm512_min_ps(a, b); }

INLINE vf vf_swap(vf v, size_t distance) {
    vu lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return _mm512_permutexvar_ps((__m512i)(lanes ^ (uint32_t)distance), v);
}

INLINE vu vu_zip(vu a, vu b, bool second) {
    vu lanes = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    return (vu)_mm512_permutex2var_epi32((__m512i)a, (__m512i)(lanes + (second ? 8U : 0U)), (__m512i)b);
}

INLINE vu vu_load_16(const void *from) { return (vu)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)); }
INLINE void vu_store_16(void *to, vu v) { _mm256_storeu_si256(to, _mm512_cvtepi32_epi16((__m512i)v)); }
INLINE void vu_store_8(void *to, vu v) { _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)v)); }
INLINE vf vf_load_half(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }
INLINE void vf_store_half(void *to, vf v) { _mm256_storeu_si256(to, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)); }
INLINE bool vu_any(vu v) { return _mm512_test_epi32_mask((__m512i)v, (__m512i)v) != 0; }
INLINE vu vb_lookup(vu table, vu indices) { return (vu)_mm512_shuffle_epi8((__m512i)table, (__m512i)indices); }

INLINE vu vb_zip(vu a, vu b, bool second) {
    return (vu)(second ? _mm512_unpackhi_epi8((__m512i)a, (__m512i)b) : _mm512_unpacklo_epi8((__m512i)a, (__m512i)b));
}

INLINE vu vb_unzip(vu a, vu b, bool odd) {
    return (vu)_mm512_packus_epi16((__m512i)(a >> 8 * odd & 0xFF00FF), (__m512i)(b >> 8 * odd & 0xFF00FF));
}

#define BYTE_PAIRS 0
#define SIGNED_WEIGHTS 0
#ifdef AVX512_VNNI
INLINE vu vb_dot(vu w, vu x, vu sums) {
#ifdef AN_SIMDE
    return (vu)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)w, (__m512i)x);
#else
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(w), "v"(x)); /* around the intrinsic, gcc copies every sum twice */
    return sums;
#endif
}
#endif

#include "kernels/simd/math.h"
