/* avx2.c: the language model's families, for AVX2. */
#include "kernels/families.h"

#if defined(__x86_64__)
#include "kernels/simd/avx2.h"

#define DENSE_NAME an_floats_avx2
#define INTEGER_NAME an_integer_avx2
#define PACK_NAME an_pack_avx2
#define ROW_NAME an_row_avx2
#include "kernels/body/dense.h"
#include "kernels/body/integer.h"
#include "kernels/body/pack.h"
#include "kernels/body/row.h"
#endif
