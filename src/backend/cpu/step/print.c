#include "backend/cpu/step/print.h"

static const char *encoding_name(an_encoding encoding) {
    switch (encoding) {
    case AN_W_F32: return "f32";
    case AN_W_F16: return "f16";
    case AN_W_BF16: return "bf16";
    case AN_W_BF12: return "bf12";
    case AN_W_Q2: return "q2";
    case AN_W_Q3: return "q3";
    case AN_W_Q4: return "q4";
    case AN_W_Q5: return "q5";
    case AN_W_Q6: return "q6";
    case AN_W_Q8: return "q8";
    }
    return "?";
}

static void put(an_buffer *out, const char *text) { an_buffer_add_text(out, text); }
static void put_slot(an_buffer *out, const an_slot *slot) { an_buffer_printf(out, "%%%zu", slot->number); }

static void put_result(an_buffer *out, size_t index, const an_slot *slot) {
    an_buffer_printf(out, "%s%%%zu[%s, %zu]", index ? ", " : "", slot->number, slot->output_rows ? "R" : "T",
                     slot->width);
}

static void put_matrix(an_buffer *out, const an_matrix *matrix) {
    an_buffer_printf(out, "%s:%s", matrix->source->name, encoding_name(matrix->format.encoding));
}

static void put_operand(an_buffer *out, const an_operand *operand) {
    if (operand->rope_table) put(out, "rope(");
    if (operand->norm.gamma) put(out, "rms_norm(");
    put_slot(out, operand->slot);
    if (operand->norm.gamma) put(out, ")");
    if (operand->rope_table) an_buffer_printf(out, ", %%%zu)", operand->rope_table->number);
}

static void put_call(an_buffer *out, const char *name, const an_instruction *in) {
    const an_operand *operands[] = {&in->x, &in->y, &in->z};
    an_buffer_printf(out, "%s(", name);
    for (size_t i = 0; i < AN_COUNT(operands); i++) {
        if (!operands[i]->slot) break;
        if (i) put(out, ", ");
        put_operand(out, operands[i]);
    }
    put(out, ")");
}

static void put_products(an_buffer *out, const an_instruction *in) {
    put_operand(out, &in->x);
    put(out, in->product_count > 1 ? " x (" : " x ");
    for (size_t i = 0; i < in->product_count; i++) {
        if (i) put(out, ", ");
        put_matrix(out, in->products[i].matrix);
        if (in->products[i].bias) put(out, " with bias");
    }
    if (in->product_count > 1) put(out, ")");
}

static void put_matmul(an_buffer *out, const an_instruction *in) {
    if (in->y.slot) an_buffer_printf(out, "%%%zu + ", in->y.slot->number);
    if (in->y.slot && in->scale != 1) an_buffer_printf(out, "%g * ", (double)in->scale);
    put_products(out, in);
}

static void put_general(an_buffer *out, const an_general *general) {
    an_buffer_printf(out, "{%s}(", general->ops);
    for (size_t i = 0; i < general->input_count; i++) {
        if (i) put(out, ", ");
        put_slot(out, general->inputs[i]);
    }
    put(out, ")");
}

static void put_computation(an_buffer *out, const an_instruction *in) {
    switch (in->action) {
    case AN_DO_TOKENS: put(out, "tokens"); break;
    case AN_DO_POSITIONS: put(out, "positions"); break;
    case AN_DO_PICK: put_call(out, "pick_rows", in); break;
    case AN_DO_ROPE_TABLE: put(out, "rope_table(positions)"); break;
    case AN_DO_READ: put_operand(out, &in->x); break;
    case AN_DO_ADD: put_call(out, "add", in); break;
    case AN_DO_MUL: put_call(out, "mul", in); break;
    case AN_DO_SWIGLU: put_call(out, in->y.slot ? "swiglu" : "silu", in); break;
    case AN_DO_ATTENTION: put_call(out, "attention", in); break;
    case AN_DO_MATMUL: put_matmul(out, in); break;
    case AN_DO_GENERAL: put_general(out, &in->general); break;
    case AN_DO_EMBED:
        put(out, "embed(tokens, ");
        put_matrix(out, in->table);
        put(out, ")");
        break;
    case AN_DO_GATED:
        put(out, "swiglu(");
        put_products(out, in);
        put(out, ")");
        break;
    case AN_DO_HEAD:
        put_products(out, in);
        if (in->products[0].matrix->scan) put(out, " in two stages");
        break;
    }
}

static void put_results(an_buffer *out, const an_instruction *in) {
    if (in->out) put_result(out, 0, in->out);
    if (in->action == AN_DO_HEAD) an_buffer_printf(out, "logits[R, %zu]", in->products[0].matrix->outputs);
    if (in->action == AN_DO_MATMUL)
        for (size_t i = 0; i < in->product_count; i++) put_result(out, i, in->products[i].out);
    for (size_t i = 0; i < in->general.output_count; i++) put_result(out, i, in->general.outputs[i]);
}

void an_plan_print(const an_plan *plan, an_buffer *out) {
    for (size_t i = 0; i < plan->count; i++) {
        put_results(out, &plan->instructions[i]);
        put(out, " = ");
        put_computation(out, &plan->instructions[i]);
        put(out, "\n");
    }
    if (plan->logits) an_buffer_printf(out, "logits = %%%zu\n", plan->logits->number);
    for (size_t i = 0; i < plan->output_count; i++)
        an_buffer_printf(out, "%s = %%%zu\n", plan->outputs[i].name, plan->outputs[i].slot->number);
}
