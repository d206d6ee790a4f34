#include "backend/cpu/step/precision.h"

#include <stdlib.h>

#include "backend/cpu/step/supports.h"
#include "ir/language.h"

static void give_weight(an_encoding *int4_means, const an_value *product, an_encoding encoding) {
    if (an_value_from(product, AN_OP_RESHAPE)) product = an_op_arg(product->op, "x");
    if (an_value_from(product, AN_OP_LINEAR)) int4_means[an_op_arg(product->op, "weight")->id] = encoding;
}

/* Two matrices keep more than 4 bits. Attention's value projection is small, yet in 4 bits it causes a third of the
 * layers' error. The head's error goes straight into the logits. */
static void choose_int4_encodings(const an_func *func, an_encoding *int4_means) {
    for (size_t id = 0; id < func->value_count; id++) int4_means[id] = AN_W_Q4;
    for (const an_op *op = func->ops; op; op = op->next)
        if (op->kind == AN_OP_ATTENTION) give_weight(int4_means, an_op_arg(op, "value"), AN_W_Q6);
    give_weight(int4_means, an_language_output_of(func, AN_LOGITS), AN_W_Q5);
}

/* NULL if the operation's instruction reads none. */
static const an_value *matrix_read_by(const an_op *op) {
    if (op->kind != AN_OP_LINEAR && op->kind != AN_OP_GATHER) return NULL;
    if (!an_plan_has_instruction(op)) return NULL;
    const an_value *operand = an_op_arg(op, op->kind == AN_OP_LINEAR ? "weight" : "x");
    return an_matrix_supported(operand, NULL) ? operand : NULL;
}

static an_code describe_all(an_plan *plan, const an_func *func, anneal_weights weights, const an_encoding *int4_means,
                            an_matrix **matrices, an_error *error) {
    an_matrix **tail = &plan->matrices;
    for (const an_op *op = func->ops; op; op = op->next) {
        const an_value *source = matrix_read_by(op);
        if (!source || matrices[source->id]) continue;
        an_matrix *matrix = an_arena_alloc(&plan->arena, sizeof *matrix);
        if (!matrix) return an_no_memory(error);
        AN_TRY(an_matrix_describe(matrix, source, weights, int4_means[source->id], error));
        matrices[source->id] = matrix;
        *tail = matrix;
        tail = &matrix->next;
    }
    return ANNEAL_OK;
}

an_code an_plan_describe_matrices(an_plan *plan, const an_func *func, anneal_weights weights, an_matrix **matrices,
                                  an_error *error) {
    an_encoding *int4_means = malloc((func->value_count + 1) * sizeof *int4_means);
    if (!int4_means) return an_no_memory(error);
    choose_int4_encodings(func, int4_means);
    an_code code = describe_all(plan, func, weights, int4_means, matrices, error);
    free(int4_means);
    return code;
}
