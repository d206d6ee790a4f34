/* avx512_bf16.c: the dense family with vdpbf16ps, which rounds activations to bf16 and reads subnormals as zero. */
#include "kernels/families.h"

#if defined(__x86_64__)
#define AVX512_EXTRA ",avx512bf16"
#include "kernels/simd/avx512.h"

INLINE vf pair_dot(vf sums, vu w, vu x) {
#ifdef AN_SIMDE
    return _mm512_dpbf16_ps(sums, (__m512bh)w, (__m512bh)x);
#else
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(w), "v"(x)); /* compilers disagree on the intrinsic's types */
    return sums;
#endif
}

#define PAIR_DOT pair_dot
#define DENSE_NAME an_pairs_avx512_bf16
#include "kernels/body/dense.h"
#endif
