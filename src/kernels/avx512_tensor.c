/* avx512_tensor.c: the tensor family, for AVX-512. */
#include "kernels/families.h"

#if defined(__x86_64__)
#define AVX512_EXTRA ""
#include "kernels/simd/avx512.h"

#define TENSOR_NAME an_tensor_avx512
#include "kernels/body/tensor.h"
#endif
