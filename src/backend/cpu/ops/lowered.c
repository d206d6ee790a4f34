/* lowered.c: operations that run as the matmul, softmax and reshapes that they stand for. */
#include "backend/cpu/ops/core/node.h"
#include "ir/to_matmul.h"

static an_value *lower_dot_attention(an_builder *builder, const an_op *op) {
    return an_dot_attention_to_matmul(builder, op, AN_FP32);
}

const an_cpu_op an_cpu_einsum = {.lower = an_einsum_to_matmul};
const an_cpu_op an_cpu_dot_attention = {.lower = lower_dot_attention};
