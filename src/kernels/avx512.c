/* avx512.c: the float families, for AVX-512. */
#include "kernels/families.h"

#if defined(__x86_64__)
#define AVX512_EXTRA ""
#include "kernels/simd/avx512.h"

#define DENSE_NAME an_floats_avx512
#define PACK_NAME an_pack_avx512
#define ROW_NAME an_row_avx512
#include "kernels/body/dense.h"
#include "kernels/body/pack.h"
#include "kernels/body/row.h"
#endif
