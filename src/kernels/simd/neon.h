/* neon.h: 32 registers of 16 bytes. simd/portable.h says what each function means. */
#pragma once

#include <arm_neon.h>

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-schedule-insns") /* it hoists a whole tile's loads, and spills the sums to make room */
#endif

#define VB 16
#define KERNEL_TARGET
#include "kernels/simd/types.h"

#define FLOAT_ROWS 3
#define INTEGER_ROWS 3

INLINE vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
INLINE vf vf_sqrt(vf x) { return vsqrtq_f32(x); }
INLINE vf vf_max(vf a, vf b) { return vmaxq_f32(a, b); }
INLINE vf vf_min(vf a, vf b) { return vminq_f32(a, b); }
INLINE vf vf_swap(vf v, size_t distance) { return distance == 2 ? vextq_f32(v, v, 2) : vrev64q_f32(v); }
INLINE vu vu_zip(vu a, vu b, bool second) { return second ? vzip2q_u32(a, b) : vzip1q_u32(a, b); }
INLINE vu vu_load_16(const void *from) { return vmovl_u16(vreinterpret_u16_u8(vld1_u8(from))); }
INLINE void vu_store_16(void *to, vu v) { vst1_u8(to, vreinterpret_u8_u16(vmovn_u32(v))); }

INLINE void vu_store_8(void *to, vu v) {
    uint8x8_t bytes = vmovn_u16(vcombine_u16(vmovn_u32(v), vdup_n_u16(0)));
    memcpy(to, &bytes, VL);
}

INLINE vf vf_load_half(const void *from) { return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from))); }
INLINE void vf_store_half(void *to, vf v) { vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32(v))); }
INLINE bool vu_any(vu v) { return vmaxvq_u32(v) != 0; }
INLINE vu vb_lookup(vu table, vu indices) { return (vu)vqtbl1q_u8((vb)table, (vb)indices); }
INLINE vu vb_zip(vu a, vu b, bool second) { return (vu)(second ? vzip2q_u8((vb)a, (vb)b) : vzip1q_u8((vb)a, (vb)b)); }
INLINE vu vb_unzip(vu a, vu b, bool odd) { return (vu)(odd ? vuzp2q_u8((vb)a, (vb)b) : vuzp1q_u8((vb)a, (vb)b)); }

#define BYTE_PAIRS 0
#define SIGNED_WEIGHTS 1
INLINE vu vb_dot(vu w, vu x, vu sums) {
#if defined(NEON_DOT) && defined(__ARM_FEATURE_DOTPROD)
    return (vu)vdotq_s32((vi)sums, (int8x16_t)w, (int8x16_t)x);
#elif defined(NEON_DOT)
    /* Compilers differ in whether a function's target unlocks the intrinsic; every assembler takes this. */
    __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(w), "w"(x));
    return sums;
#else
    int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)w), vget_low_s8((int8x16_t)x));
    return (vu)vpadalq_s16((vi)sums, vpaddq_s16(low, vmull_high_s8((int8x16_t)w, (int8x16_t)x)));
#endif
}

#include "kernels/simd/math.h"
