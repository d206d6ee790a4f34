/* portable.c: the language model's families, for any processor. */
#include "kernels/families.h"

#include "kernels/simd/portable.h"

#define DENSE_NAME an_floats_portable
#define INTEGER_NAME an_integer_portable
#define PACK_NAME an_pack_portable
#define ROW_NAME an_row_portable
#include "kernels/body/dense.h"
#include "kernels/body/integer.h"
#include "kernels/body/pack.h"
#include "kernels/body/row.h"
