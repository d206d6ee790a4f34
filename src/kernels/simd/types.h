/* types.h: the vector types that kernel bodies are written in.
 *
 * An instruction set's header defines VB (bytes in a vector) and KERNEL_TARGET, includes this, and adds what C's vector
 * operators cannot say. simd/portable.h spells out what each of those functions means. */
#pragma once

#include <string.h>

#include "base/assert.h"
#include "kernels/families.h"

typedef float vf __attribute__((vector_size(VB)));
typedef int32_t vi __attribute__((vector_size(VB)));
typedef uint32_t vu __attribute__((vector_size(VB)));
typedef uint8_t vb __attribute__((vector_size(VB)));

#define VL ((size_t)VB / 4) /* 32-bit lanes in a vector */
#define NV (AN_PANEL / VL)  /* vectors across a panel */

/* The target is set on each function, so that one binary holds every instruction set with no flags for a file. */
#define KERNEL static KERNEL_TARGET
#define INLINE static inline __attribute__((always_inline, unused)) KERNEL_TARGET

/* Tiles are loops with constant bounds: unrolled, their arrays become registers. With sanitizers, or with
 * instructions spelled out in C, unrolling gains nothing and takes minutes to compile. */
#if defined(AN_SANITIZED) || defined(AN_SIMDE) || defined(KEEP_LOOPS)
#define AN_UNROLL
#elif defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define AN_UNROLL _Pragma("clang loop unroll(full)")
#else
#define AN_UNROLL _Pragma("GCC unroll 24")
#endif

INLINE vu vu_load(const void *from) {
    vu v;
    memcpy(&v, from, VB);
    return v;
}
INLINE void vu_store(void *to, vu v) { memcpy(to, &v, VB); }
INLINE vf vf_load(const void *from) { return (vf)vu_load(from); }
INLINE void vf_store(void *to, vf v) { vu_store(to, (vu)v); }
INLINE vu vu_all(uint32_t word) { return word + (vu){0}; }
INLINE vf vf_all(float number) { return number - (vf){0}; }

/* Four bytes of memory in every lane. */
INLINE vu vu_repeat(const void *from) {
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return vu_all(word);
}
