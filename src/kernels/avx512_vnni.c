/* avx512_vnni.c: the integer family, with vpdpbusd. */
#include "kernels/families.h"

#if defined(__x86_64__)
#define AVX512_EXTRA ",avx512vnni"
#define AVX512_VNNI
#include "kernels/simd/avx512.h"

#define INTEGER_NAME an_integer_avx512_vnni
#include "kernels/body/integer.h"
#endif
