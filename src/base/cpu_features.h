/* cpu_features.h: the vector instructions that this processor has and the system lets us use. */
#pragma once

enum {
    AN_CPU_AVX2 = 1 << 0,   /* with FMA and F16C */
    AN_CPU_AVX512 = 1 << 1, /* F, BW, DQ and VL */
    AN_CPU_VNNI = 1 << 2,
    AN_CPU_BF16 = 1 << 3,
    AN_CPU_FAST_BF16 = 1 << 4, /* its dot product beats two fp32 multiply-adds: true of AMD, not of Intel */
    AN_CPU_NEON = 1 << 5,
    AN_CPU_DOT = 1 << 6,
};

#if defined(__x86_64__)
static inline unsigned an_cpu_features(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    unsigned features = AN_CPU_AVX2;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
        return features;
    features |= AN_CPU_AVX512;
    if (__builtin_cpu_supports("avx512vnni")) features |= AN_CPU_VNNI;
    if (__builtin_cpu_supports("avx512bf16"))
        features |= AN_CPU_BF16 | (__builtin_cpu_is("amd") ? AN_CPU_FAST_BF16 : 0);
    return features;
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
static inline unsigned an_cpu_features(void) {
    return AN_CPU_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? AN_CPU_DOT : 0);
}
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD) /* every Apple silicon Mac */
static inline unsigned an_cpu_features(void) { return AN_CPU_NEON | AN_CPU_DOT; }
#elif defined(__aarch64__)
static inline unsigned an_cpu_features(void) { return AN_CPU_NEON; }
#else
static inline unsigned an_cpu_features(void) { return 0; }
#endif
