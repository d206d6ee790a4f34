#include "kernels/kernels.h"

#include "base/cpu_features.h"
#include "kernels/families.h"

enum { VNNI = AN_CPU_AVX512 | AN_CPU_VNNI };

static const an_kernels SETS[] = {
#if defined(__x86_64__) && !defined(AN_NO_AVX512)
    {.name = "avx512-bf16",
     .needs = VNNI | AN_CPU_BF16,
     .wants = AN_CPU_FAST_BF16,
     .floats = &an_floats_avx512,
     .pairs = &an_pairs_avx512_bf16,
     .integer = &an_integer_avx512_vnni,
     .row = &an_row_avx512,
     .pack = &an_pack_avx512,
     .tensor = &an_tensor_avx512},
    {.name = "avx512-vnni",
     .needs = VNNI,
     .floats = &an_floats_avx512,
     .pairs = &an_floats_avx512,
     .integer = &an_integer_avx512_vnni,
     .row = &an_row_avx512,
     .pack = &an_pack_avx512,
     .tensor = &an_tensor_avx512},
    {.name = "avx512",
     .needs = AN_CPU_AVX512,
     .floats = &an_floats_avx512,
     .pairs = &an_floats_avx512,
     .integer = &an_integer_avx2,
     .row = &an_row_avx512,
     .pack = &an_pack_avx512,
     .tensor = &an_tensor_avx512},
#endif
#if defined(__x86_64__)
    {.name = "avx2",
     .needs = AN_CPU_AVX2,
     .floats = &an_floats_avx2,
     .pairs = &an_floats_avx2,
     .integer = &an_integer_avx2,
     .row = &an_row_avx2,
     .pack = &an_pack_avx2,
     .tensor = &an_tensor_avx2},
#elif defined(__aarch64__)
    {.name = "neon-dot",
     .needs = AN_CPU_DOT,
     .floats = &an_floats_neon,
     .pairs = &an_floats_neon,
     .integer = &an_integer_neon_dot,
     .row = &an_row_neon,
     .pack = &an_pack_neon,
     .tensor = &an_tensor_neon},
    {.name = "neon",
     .needs = AN_CPU_NEON,
     .floats = &an_floats_neon,
     .pairs = &an_floats_neon,
     .integer = &an_integer_neon,
     .row = &an_row_neon,
     .pack = &an_pack_neon,
     .tensor = &an_tensor_neon},
#endif
    {.name = "portable",
     .floats = &an_floats_portable,
     .pairs = &an_floats_portable,
     .integer = &an_integer_portable,
     .row = &an_row_portable,
     .pack = &an_pack_portable,
     .tensor = &an_tensor_portable},
};

const an_kernels *an_kernels_at(size_t index) { return index < sizeof SETS / sizeof SETS[0] ? &SETS[index] : NULL; }

const an_kernels *an_kernels_best(unsigned features) {
    const an_kernels *set = SETS;
    while ((set->needs | set->wants) & ~features) set++;
    return set;
}
