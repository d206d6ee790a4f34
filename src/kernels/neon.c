/* neon.c: the language model's families, for NEON. */
#include "kernels/families.h"

#if defined(__aarch64__)
#include "kernels/simd/neon.h"

#define DENSE_NAME an_floats_neon
#define INTEGER_NAME an_integer_neon
#define PACK_NAME an_pack_neon
#define ROW_NAME an_row_neon
#include "kernels/body/dense.h"
#include "kernels/body/integer.h"
#include "kernels/body/pack.h"
#include "kernels/body/row.h"
#endif
