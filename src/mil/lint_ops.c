#include "mil/lint_ops.h"

#include <inttypes.h>

#include "ir/geometry.h"
#include "mil/opset.h"
#include "mil/rules.h"

typedef struct {
    const an_func *func;
    const an_op *op;
    an_lint_target target;
    an_diagnostics *list;
} subject;

#define REPORT(s, rule, ...) an_lint_report((s)->list, AN_RULE_##rule, (s)->func, (s)->op->place, __VA_ARGS__)

static const char *name_of(const subject *s) { return s->op->result_count ? s->op->results->name : s->func->name; }
static bool is_fp16(const an_op *op) { return op->result_count && op->results->type.dtype == AN_FP16; }

static void check_rejected(const subject *s) {
    const char *name = an_op_name(s->op);
    if (strncmp(name, "gather", 6) == 0 || strncmp(name, "scatter", 7) == 0 ||
        an_is_among(name, "topk argsort reduce_argmax cumsum one_hot band_part logical_or"))
        REPORT(s, OP_REJECTED, "the Neural Engine has no %s (%.80s)", name, name_of(s));
    if (an_is_among(name, "sin cos") && an_lint_chip_up_to(s->target, 2))
        REPORT(s, OP_REJECTED, "the Neural Engine has no %s before M3 (%.80s)", name, name_of(s));
    if (an_op_is(s->op->kind, AN_COMPOSITE))
        REPORT(s, OP_REJECTED, "%s (%.80s) is anneal's own, and must be ported to MIL's operations", name, name_of(s));
    if (s->op->result_count && s->op->results->type.dtype == AN_BF16)
        REPORT(s, OP_REJECTED, "the Neural Engine has no bf16 (%.80s)", name_of(s));
    an_opset_need need = an_op_needs(s->op);
    if (need.opset > s->func->opset)
        REPORT(s, OPSET, "%s (%.80s): %s needs ios%d, and the function is ios%d", name, name_of(s), need.feature,
               need.opset, s->func->opset);
}

static void check_dimensions(const subject *s, const an_value *value) {
    const an_type *type = &value->type;
    for (int i = 0; i < type->rank; i++) {
        bool in_plane = i >= type->rank - 2;
        int most = in_plane && an_lint_chip_up_to(s->target, 3) ? 16384 : 65536;
        if (type->dims[i] <= most) continue;
        REPORT(s, DIMENSION_LIMIT, "axis %d of %.80s has %" PRId64 " elements, and the most is %d%s", i, value->name,
               type->dims[i], most, type->dims[i] <= 65536 ? " before M4" : "");
        return;
    }
}

static void check_sizes(const subject *s) {
    const an_op *op = s->op;
    bool multiplies = op->kind == AN_OP_MATMUL || op->kind == AN_OP_LINEAR;
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++)
        if (!arg->value->op || (multiplies && an_value_is_constant(arg->value) && strcmp(arg->name, "x") == 0))
            check_dimensions(s, arg->value);
    for (size_t i = 0; i < op->result_count; i++) check_dimensions(s, &op->results[i]);
}

static bool is_inline(const an_op *op, const char *name) {
    const an_op *constant = an_value_from(an_op_arg(op, name), AN_OP_CONST);
    return constant && constant->is_inline;
}

static void check_softmax(const subject *s) {
    const an_value *x = an_op_arg(s->op, "x");
    int axis;
    if (an_axis_of(s->op, "axis", -1, x->type.rank, &axis, NULL) != ANNEAL_OK) return;
    int64_t length = x->type.dims[axis];
    if (length > 0 && length & (length - 1))
        REPORT(s, ARGUMENT_FORM, "%.80s is a softmax over %" PRId64 " elements, which is no power of two", name_of(s),
               length);
}

static void check_arguments(const subject *s) {
    const an_op *op = s->op;
    const char *needed = NULL;
    if (op->kind == AN_OP_GELU) needed = "mode";
    if (op->kind == AN_OP_RSQRT || op->kind == AN_OP_LOG) needed = "epsilon";
    if (needed && !an_op_arg(op, needed))
        REPORT(s, ARGUMENT_MISSING, "%s (%.80s) has no %s", an_op_name(op), name_of(s), needed);
    if (op->kind == AN_OP_REDUCE_MEAN) REPORT(s, ARGUMENT_FORM, "%.80s is a reduce_mean", name_of(s));
    if (op->kind == AN_OP_CONV && an_op_arg(op, "bias"))
        REPORT(s, ARGUMENT_FORM, "%.80s is a conv with a bias", name_of(s));
    if (is_inline(op, "transpose_x") || is_inline(op, "transpose_y"))
        REPORT(s, ARGUMENT_FORM, "%.80s is a matmul whose flags are not named constants", name_of(s));
    if (op->kind == AN_OP_SOFTMAX) check_softmax(s);
}

static bool is_square(const an_op *op) {
    return op && (op->kind == AN_OP_SQUARE || (op->kind == AN_OP_POW && an_arg_number(op, "y", 0) == 2) ||
                  (op->kind == AN_OP_MUL && an_op_arg(op, "x") == an_op_arg(op, "y")));
}

/* Whether it is x - max(x), or -x as in a sigmoid that is spelled out, where infinity gives the right answer. */
static bool is_safe_exponent(const an_op *op) {
    if (op && op->kind == AN_OP_MUL) return an_arg_number(op, "x", 0) < 0 || an_arg_number(op, "y", 0) < 0;
    return op && op->kind == AN_OP_SUB && an_value_from(an_op_arg(op, "y"), AN_OP_REDUCE_MAX);
}

static void check_range(const subject *s) {
    const an_op *op = s->op;
    const an_value *x = an_op_arg(op, "x");
    if (!x || !is_fp16(op)) return;
    if ((op->kind == AN_OP_REDUCE_SUM || op->kind == AN_OP_REDUCE_MEAN) && is_square(x->op))
        REPORT(s, SQUARE_OVERFLOW, "%.80s sums squares in fp16", name_of(s));
    if (op->kind == AN_OP_EXP && !is_safe_exponent(x->op))
        REPORT(s, SOFTMAX_RANGE, "%.80s is an exp in fp16, which overflows above 11.09", name_of(s));
    if (op->kind == AN_OP_SIGMOID || op->kind == AN_OP_SILU)
        REPORT(s, SILU, "%s (%.80s) is computed from straight pieces", an_op_name(op), name_of(s));
    an_slice slice;
    bool slices = op->kind == AN_OP_SLICE_BY_INDEX || op->kind == AN_OP_SLICE_BY_SIZE;
    if (!slices || !x->type.rank || !an_lint_chip_up_to(s->target, 2) || an_slice_of(op, &slice, NULL) != ANNEAL_OK)
        return;
    int64_t start = slice.start[x->type.rank - 1];
    if (start > 0 && start % 32 >= 1 && start % 32 <= 14)
        REPORT(s, SLICE_SATURATION, "%.80s slices the last axis from position %" PRId64, name_of(s), start);
}

static bool is_int8(const an_value *weight) {
    const an_op *affine = an_value_from(weight, AN_OP_CONSTEXPR_AFFINE_DEQUANTIZE);
    const an_op *blockwise = an_value_from(weight, AN_OP_CONSTEXPR_BLOCKWISE_SHIFT_SCALE);
    return affine || (blockwise && an_dtype_bits(an_op_arg(blockwise, "data")->type.dtype) == 8);
}

static void check_kind(const subject *s) {
    const an_op *op = s->op;
    bool attends = op->kind == AN_OP_SCALED_DOT_PRODUCT_ATTENTION;
    if ((op->kind == AN_OP_MATMUL || attends) && an_lint_chip_up_to(s->target, 2))
        REPORT(s, MATMUL, "%.80s is a %s", name_of(s), an_op_name(op));
    if (attends && an_op_arg(op, "attn_mask")) REPORT(s, MASK_IGNORED, "%.80s is an attention with a mask", name_of(s));
    if (op->kind == AN_OP_CONCAT) REPORT(s, CONCAT, "%.80s is a concat", name_of(s));
    if (is_int8(an_op_arg(op, op->kind == AN_OP_MATMUL ? "y" : "weight")))
        REPORT(s, INT8_OVERFLOW, "%s (%.80s) has 8-bit weights", an_op_name(op), name_of(s));
    if (op->kind == AN_OP_CONSTEXPR_AFFINE_DEQUANTIZE && an_lint_macos_from(s->target, 27))
        REPORT(s, INT8_REJECTED, "%.80s is a constexpr_affine_dequantize", name_of(s));
}

void an_lint_ane_op(const an_func *func, const an_op *op, an_lint_target target, an_diagnostics *list) {
    subject s = {.func = func, .op = op, .target = target, .list = list};
    check_rejected(&s);
    if (op->kind == AN_OP_CONST || op->kind == AN_OP_OTHER) return;
    check_kind(&s);
    if (an_op_is(op->kind, AN_CONSTEXPR)) return;
    check_sizes(&s);
    check_arguments(&s);
    check_range(&s);
    if (op->kind != AN_OP_CAST && op->result_count && op->results->type.dtype == AN_FP32)
        REPORT(&s, FP32, "%s (%.80s) computes in fp32", an_op_name(op), name_of(&s));
}

/* Why the device would not take an operation that breaks no rule, or NULL. */
static const char *unsuited(const an_op *op) {
    if (op->kind == AN_OP_CONST || an_op_is(op->kind, AN_CONSTEXPR)) return NULL;
    if (op->kind == AN_OP_OTHER) return "anneal does not know whether it does";
    bool converts = op->kind == AN_OP_CAST || op->kind == AN_OP_QUANTIZE;
    for (size_t i = 0; i < op->result_count; i++) {
        const an_type *type = &op->results[i].type;
        if (!an_type_is_fixed(type)) return "its sizes are not fixed";
        if (type->dtype != AN_FP16 && type->dtype != AN_BOOL && !converts) return "it does not compute in fp16";
    }
    return NULL;
}

bool an_lint_ane_takes(const an_func *func, const an_op *op, an_lint_target target, an_error *why_not) {
    an_diagnostics list = {0};
    an_lint_ane_op(func, op, target, &list);
    const char *reason = list.out_of_memory ? "out of memory" : NULL;
    for (size_t i = 0; !reason && i < list.count; i++)
        if (list.items[i].code != ANNEAL_OK) reason = list.items[i].rule;
    if (!reason) reason = unsuited(op);
    if (reason) an_error_set(why_not, ANNEAL_UNSUPPORTED, "%s", reason);
    an_diagnostics_free(&list);
    return !reason;
}
