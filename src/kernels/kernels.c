#include "base/cpu_features.h"
#include "kernels/families.h"

enum { VNNI = AN_CPU_AVX512 | AN_CPU_VNNI };

static const an_kernels SETS[] = {
#if defined(__x86_64__) && !defined(AN_NO_AVX512)
    {"avx512-bf16", VNNI | AN_CPU_BF16, AN_CPU_FAST_BF16, &an_floats_avx512, &an_pairs_avx512_bf16,
     &an_integer_avx512_vnni, &an_row_avx512, &an_pack_avx512, &an_tensor_avx512},
    {"avx512-vnni", VNNI, 0, &an_floats_avx512, &an_floats_avx512, &an_integer_avx512_vnni, &an_row_avx512,
     &an_pack_avx512, &an_tensor_avx512},
    {"avx512", AN_CPU_AVX512, 0, &an_floats_avx512, &an_floats_avx512, &an_integer_avx2, &an_row_avx512,
     &an_pack_avx512, &an_tensor_avx512},
#endif
#if defined(__x86_64__)
    {"avx2", AN_CPU_AVX2, 0, &an_floats_avx2, &an_floats_avx2, &an_integer_avx2, &an_row_avx2, &an_pack_avx2,
     &an_tensor_avx2},
#elif defined(__aarch64__)
    {"neon-dot", AN_CPU_DOT, 0, &an_floats_neon, &an_floats_neon, &an_integer_neon_dot, &an_row_neon, &an_pack_neon,
     &an_tensor_neon},
    {"neon", AN_CPU_NEON, 0, &an_floats_neon, &an_floats_neon, &an_integer_neon, &an_row_neon, &an_pack_neon,
     &an_tensor_neon},
#endif
    {"portable", 0, 0, &an_floats_portable, &an_floats_portable, &an_integer_portable, &an_row_portable,
     &an_pack_portable, &an_tensor_portable},
};

const an_kernels *an_kernels_at(size_t index) { return index < sizeof SETS / sizeof SETS[0] ? &SETS[index] : NULL; }

const an_kernels *an_kernels_best(unsigned features) {
    const an_kernels *set = SETS;
    while ((set->needs | set->wants) & ~features) set++;
    return set;
}
