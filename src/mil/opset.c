#include "mil/opset.h"

#include "ir/expand.h"

/* Those of MIL's operations that are not in anneal's table. */
static const char OTHER_OPS[] =
    "acos affine argsort asin atan atanh band_part batch_to_space clamped_relu classify cond conv_quantized cosh crop "
    "crop_resize depth_to_space elu flatten2d gather_nd gru l2_pool linear_activation list_gather list_length "
    "list_read list_scatter list_write local_response_norm make_list non_maximum_suppression non_zero one_hot "
    "pixel_shuffle pixel_unshuffle prelu random_bernoulli random_categorical random_normal random_uniform "
    "reduce_l1_norm reduce_log_sum reduce_log_sum_exp reduce_prod reduce_sum_square resample reshape_like resize "
    "resize_bilinear resize_nearest_neighbor reverse reverse_sequence rnn scaled_tanh scatter scatter_along_axis "
    "scatter_nd sinh sliding_windows softplus softplus_parametric softsign space_to_batch space_to_depth tan "
    "threshold thresholded_relu while_loop";

/* The operations and the arguments that each opset added. */
static const struct {
    int opset;
    const char *ops, *args;
} ADDED[] = {
    {18,
     "read_state write_state scaled_dot_product_attention slice_update constexpr_blockwise_shift_scale "
     "constexpr_lut_to_sparse constexpr_sparse_blockwise_shift_scale",
     "reset_after input_bias"},
    {17, "quantize dequantize resize", "validate_indices output_indices_dtype"},
    {16, "fill_like reshape_like pixel_unshuffle", "batch_dims sort return_indices half_pixel_centers"},
};

bool an_op_is_mil(const an_op *op) {
    return op->kind == AN_OP_OTHER ? an_is_among(op->other, OTHER_OPS) : !an_op_is(op->kind, AN_COMPOSITE);
}

bool an_op_needs_one_float_type(const an_op *op) {
    if (op->kind == AN_OP_CAST || op->kind == AN_OP_FILL_LIKE || an_op_is(op->kind, AN_CONSTEXPR)) return false;
    unsigned floats = 0;
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++)
        if (an_dtype_is_float(arg->value->type.dtype) && strncmp(arg->name, "scale_factor", 12) != 0)
            floats |= 1U << arg->value->type.dtype;
    bool several = floats & (floats - 1);
    return several || (floats == 1U << AN_FP16 && an_is_among(an_op_name(op), "lstm gru rnn"));
}

static bool has_short_integers(const an_op *op) {
    if (op->kind == AN_OP_CONST || an_op_is(op->kind, AN_CONSTEXPR)) return false;
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        an_dtype dtype = arg->value->type.dtype;
        if (an_dtype_is_short(dtype) && (an_dtype_bits(dtype) == 8 || strcmp(arg->name, "indices") != 0)) return true;
    }
    for (size_t i = 0; i < op->result_count; i++)
        if (an_dtype_is_short(op->results[i].type.dtype)) return true;
    return false;
}

static bool is_computed(const an_op *op, const char *name) {
    return an_op_arg(op, name) && !an_value_is_constant(an_op_arg(op, name));
}

/* What ios17 newly allows in an older operation, or NULL. */
static const char *ios17_form(const an_op *op) {
    if (has_short_integers(op)) return "an integer of 8 or 16 bits";
    if (an_op_needs_one_float_type(op)) return "this use of fp16";
    if ((op->kind == AN_OP_REDUCE_ARGMAX || op->kind == AN_OP_REDUCE_ARGMIN) && an_op_arg(op, "output_dtype"))
        return "output_dtype";
    if ((op->kind == AN_OP_CONV || op->kind == AN_OP_CONV_TRANSPOSE) && is_computed(op, "bias"))
        return "a computed bias";
    return op->kind == AN_OP_CONV_TRANSPOSE && is_computed(op, "weight") ? "a computed weight" : NULL;
}

an_opset_need an_op_needs(const an_op *op) {
    const char *name = an_op_name(op), *form = ios17_form(op);
    if ((op->kind == AN_OP_CONSTEXPR_LUT_TO_DENSE || op->kind == AN_OP_CONSTEXPR_SPARSE_TO_DENSE) &&
        !an_op_arg(op, "shape"))
        return (an_opset_need){18, "the form without shape"};
    if (op->kind == AN_OP_CONST && an_dtype_bits(op->results->type.dtype) < 8)
        return (an_opset_need){18, "a type of under 8 bits"};
    if (op->kind == AN_OP_CONST) return (an_opset_need){15, name};
    for (size_t i = 0; i < AN_COUNT(ADDED); i++) {
        if (an_is_among(name, ADDED[i].ops)) return (an_opset_need){ADDED[i].opset, "the operation"};
        for (size_t j = 0; j < op->arg_count; j++)
            if (an_is_among(op->args[j].name, ADDED[i].args)) return (an_opset_need){ADDED[i].opset, op->args[j].name};
        if (form && ADDED[i].opset == 17) return (an_opset_need){17, form};
    }
    if (strcmp(an_arg_string(op, "pad_type", ""), "same_lower") == 0) return (an_opset_need){16, "same_lower"};
    return (an_opset_need){an_op_is(op->kind, AN_CONSTEXPR) ? 16 : 15, "the operation"};
}
