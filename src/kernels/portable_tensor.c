/* portable_tensor.c: the tensor family, for any processor. */
#include "kernels/families.h"

#include "kernels/simd/portable.h"

#define TENSOR_NAME an_tensor_portable
#include "kernels/body/tensor.h"
