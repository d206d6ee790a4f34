/* avx2_tensor.c: the tensor family, for AVX2. */
#include "kernels/families.h"

#if defined(__x86_64__)
#include "kernels/simd/avx2.h"

#define TENSOR_NAME an_tensor_avx2
#include "kernels/body/tensor.h"
#endif
