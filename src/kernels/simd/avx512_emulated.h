/* avx512_emulated.h: AVX-512 through SIMDe on an AVX2 machine, for tests. SIMDe 0.7 lacks the conversions below. */
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <string.h>

typedef union {
    simde__m512i whole;
    simde__m512 floats;
    __m256 float_halves[2];
    uint32_t lanes[16];
} emulated_vector;

static inline simde__m512i emulated_widen(__m256i from) {
    uint16_t narrow[16];
    emulated_vector wide;
    memcpy(narrow, &from, sizeof narrow);
    for (int i = 0; i < 16; i++) wide.lanes[i] = narrow[i];
    return wide.whole;
}

static inline __m256i emulated_narrow(simde__m512i from, size_t size) {
    emulated_vector wide = {.whole = from};
    __m256i narrow = {0};
    for (size_t i = 0; i < 16; i++) memcpy((char *)&narrow + i * size, &wide.lanes[i], size);
    return narrow;
}

static inline simde__m512 emulated_from_half(__m256i from) {
    emulated_vector wide = {.float_halves = {_mm256_cvtph_ps(_mm256_castsi256_si128(from)),
                                             _mm256_cvtph_ps(_mm256_extracti128_si256(from, 1))}};
    return wide.floats;
}

static inline __m256i emulated_to_half(simde__m512 from) {
    emulated_vector wide = {.floats = from};
    return _mm256_set_m128i(_mm256_cvtps_ph(wide.float_halves[1], _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(wide.float_halves[0], _MM_FROUND_TO_NEAREST_INT));
}

#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#define _mm512_cvtepu16_epi32(v) emulated_widen(v)
#define _mm512_cvtepi32_epi16(v) emulated_narrow(v, 2)
#define _mm512_cvtepi32_epi8(v) _mm256_castsi256_si128(emulated_narrow(v, 1))
#define _mm512_cvtph_ps(v) emulated_from_half(v)
#define _mm512_cvtps_ph(v, rounding) emulated_to_half(v)
