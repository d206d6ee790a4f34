/* neon_dot.c: the integer family, with sdot. */
#include "kernels/families.h"

#if defined(__aarch64__)
#define NEON_DOT
#include "kernels/simd/neon.h"

#define INTEGER_NAME an_integer_neon_dot
#include "kernels/body/integer.h"
#endif
