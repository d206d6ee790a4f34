#include "backend/cpu/step/fusion.h"

#include <stdlib.h>

#include "backend/cpu/step/supports.h"

/* The operation behind a value that nothing else reads, if it has an instruction of that kind. */
static const an_op *private_op(const an_fusion *f, const an_value *value, an_op_kind kind) {
    const an_op *op = an_value_from(value, kind);
    return op && f->uses[value->id] == 1 && an_plan_has_instruction(op) ? op : NULL;
}

static void absorb(const an_fusion *f, const an_op *op) {
    if (op) f->absorbed[op->results->id] = true;
}

static void absorb_head_input(const an_fusion *f, const an_value *value) {
    const an_op *rope = private_op(f, value, AN_OP_ROPE);
    absorb(f, rope);
    absorb(f, private_op(f, rope ? an_op_arg(rope, "x") : value, AN_OP_RMS_NORM));
}

static void absorb_gate(const an_fusion *f, const an_op *swiglu) {
    const an_op *gate = private_op(f, an_op_arg(swiglu, "gate"), AN_OP_LINEAR);
    const an_op *up = private_op(f, an_op_arg(swiglu, "up"), AN_OP_LINEAR);
    if (!gate || !up || an_op_arg(gate, "x") != an_op_arg(up, "x")) return;
    if (!an_matrix_same_input(f->matrices[an_op_arg(gate, "weight")->id], f->matrices[an_op_arg(up, "weight")->id]))
        return;
    absorb(f, gate);
    absorb(f, up);
}

static bool is_scaled_linear(const an_fusion *f, const an_op *mul, const char *product, const char *factor,
                             an_residual *out) {
    const an_value *scale = an_op_arg(mul, factor);
    const an_op *linear = private_op(f, an_op_arg(mul, product), AN_OP_LINEAR);
    if (!linear || scale->type.rank != 0 || !an_value_known(scale)) return false;
    *out = (an_residual){.linear = linear, .mul = mul, .scale = (float)an_value_number(scale, 0)};
    return true;
}

static bool is_branch(const an_fusion *f, const an_value *value, an_residual *out) {
    *out = (an_residual){.linear = private_op(f, value, AN_OP_LINEAR), .scale = 1};
    if (out->linear) return true;
    const an_op *mul = an_value_from(value, AN_OP_MUL);
    if (!mul || f->uses[value->id] != 1) return false;
    return is_scaled_linear(f, mul, "x", "y", out) || is_scaled_linear(f, mul, "y", "x", out);
}

bool an_fusion_finds_residual(const an_fusion *fusion, const an_op *add, an_residual *out) {
    const an_value *x = an_op_arg(add, "x");
    const an_value *y = an_op_arg(add, "y");
    if (is_branch(fusion, y, out))
        out->residual = x;
    else if (is_branch(fusion, x, out))
        out->residual = y;
    else
        return false;
    return true;
}

static void absorb_branch(const an_fusion *f, const an_op *add) {
    an_residual parts;
    if (!an_fusion_finds_residual(f, add, &parts)) return;
    absorb(f, parts.linear);
    absorb(f, parts.mul);
}

/* A norm goes only if all its readers are products, each of which then computes it. */
static void absorb_norm(const an_fusion *f, const an_value *x, size_t *product_uses) {
    const an_op *norm = an_value_from(x, AN_OP_RMS_NORM);
    product_uses[x->id]++;
    if (norm && product_uses[x->id] == f->uses[x->id] && an_plan_has_instruction(norm)) absorb(f, norm);
}

an_code an_fusion_choose(const an_fusion *fusion, const an_func *func, an_error *error) {
    size_t *product_uses = calloc(func->value_count + 1, sizeof *product_uses);
    if (!product_uses) return an_no_memory(error);
    for (const an_op *op = func->ops; op; op = op->next) {
        if (!an_plan_has_instruction(op)) continue;
        if (op->kind == AN_OP_LINEAR) absorb_norm(fusion, an_op_arg(op, "x"), product_uses);
        if (op->kind == AN_OP_ADD) absorb_branch(fusion, op);
        if (op->kind == AN_OP_SWIGLU) absorb_gate(fusion, op);
        if (op->kind == AN_OP_ATTENTION) {
            absorb_head_input(fusion, an_op_arg(op, "query"));
            absorb_head_input(fusion, an_op_arg(op, "key"));
        }
    }
    free(product_uses);
    return ANNEAL_OK;
}
