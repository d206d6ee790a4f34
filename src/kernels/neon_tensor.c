/* neon_tensor.c: the tensor family, for NEON. */
#include "kernels/families.h"

#if defined(__aarch64__)
#include "kernels/simd/neon.h"

#define TENSOR_NAME an_tensor_neon
#include "kernels/body/tensor.h"
#endif
