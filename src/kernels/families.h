/* families.h: what each instruction set's file defines. Only those of the target architecture exist. */
#pragma once

#include "kernels/kernels.h"

extern const an_matmul_kernels an_floats_portable, an_floats_avx2, an_floats_avx512, an_floats_neon;
extern const an_matmul_kernels an_pairs_avx512_bf16;
extern const an_matmul_kernels an_integer_portable, an_integer_avx2, an_integer_avx512_vnni, an_integer_neon,
    an_integer_neon_dot;
extern const an_row_kernels an_row_portable, an_row_avx2, an_row_avx512, an_row_neon;
extern const an_pack_kernels an_pack_portable, an_pack_avx2, an_pack_avx512, an_pack_neon;
extern const an_tensor_kernels an_tensor_portable, an_tensor_avx2, an_tensor_avx512, an_tensor_neon;
