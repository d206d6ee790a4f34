/* fold.c: constant folding. The CPU runs the operations on constants once, so there is one definition of each. */
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/gate.h"
#include "ir/builder.h"

/* Bytes of operands and results. Beyond these, an operation is left to run time; so are compressed weights. */
enum { LARGEST_FOLDED = 4 << 20, ALL_FOLDED = 64 << 20 };

typedef struct {
    bool *folded; /* by id: the value comes from an operation that is folded */
    size_t count; /* of the ids that it covers */
    an_value **results;
    an_tensor *tensors;
    size_t result_count, next;
} folder;

static size_t bytes_or_too_many(const an_value *value) {
    return an_type_is_fixed(&value->type) ? an_min(an_type_bytes(&value->type), ALL_FOLDED) : ALL_FOLDED;
}

static bool can_fold(const folder *f, const an_op *op, size_t *budget) {
    if (op->kind == AN_OP_CONST || an_op_is(op->kind, AN_CONSTEXPR | AN_COMPOSITE) || op->kind == AN_OP_DEQUANTIZE)
        return false;
    size_t bytes = 0;
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        if (!an_value_data(arg->value) && !f->folded[arg->value->id]) return false;
        bytes += bytes_or_too_many(arg->value);
    }
    for (size_t i = 0; i < op->result_count; i++) bytes += bytes_or_too_many(&op->results[i]);
    if (bytes > an_min(*budget, LARGEST_FOLDED) || !an_cpu_runner.supports(op, NULL)) return false;
    *budget -= bytes;
    return true;
}

/* Moves the constants and what is folded to the front, and gives the link that follows them. */
static an_op **partition(an_func *func, folder *f) {
    an_op *rest = NULL, **front = &func->ops, **back = &rest;
    size_t budget = ALL_FOLDED;
    for (an_op *op = func->ops; op; op = op->next) {
        bool folds = can_fold(f, op, &budget);
        for (size_t i = 0; folds && i < op->result_count; i++) {
            f->folded[op->results[i].id] = true;
            f->results[f->result_count++] = &op->results[i];
        }
        an_op ***tail = folds || op->kind == AN_OP_CONST ? &front : &back;
        **tail = op;
        *tail = &op->next;
    }
    *back = NULL;
    *front = rest;
    return front;
}

static bool replace(an_builder *b, an_op *op, void *user) {
    folder *f = user;
    if (!op->result_count || op->results->id >= f->count || !f->folded[op->results->id]) return false;
    for (size_t i = 0; i < op->result_count; i++, f->next++)
        an_define(b, &op->results[i], an_literal(b, f->tensors[f->next].type, f->tensors[f->next].data));
    return true;
}

static an_code fold(an_func *func, folder *f, an_error *error) {
    an_op **end = partition(func, f), *rest = *end;
    if (!f->result_count) return ANNEAL_OK;
    an_func constants = {.name = func->name,
                         .ops = func->ops,
                         .outputs = f->results,
                         .output_count = f->result_count,
                         .opset = func->opset,
                         .value_count = func->value_count};
    f->tensors = malloc(f->result_count * sizeof *f->tensors);
    if (!f->tensors) return an_no_memory(error);
    an_runnable *runnable;
    *end = NULL;
    an_code code = an_cpu_runner.compile(&constants, &(an_runner_options){.threads = 1}, &runnable, error);
    *end = rest;
    if (code == ANNEAL_OK) code = an_cpu_runner.evaluate(runnable, &(an_evaluation){.outputs = f->tensors}, error);
    if (code == ANNEAL_OK) code = an_rewrite(func, replace, f, error);
    an_cpu_runner.destroy(runnable);
    return code;
}

an_code an_pass_fold(an_func *func, an_error *error) {
    size_t count = func->value_count;
    folder f = {
        .folded = calloc(count + 1, sizeof(bool)), .count = count, .results = calloc(count + 1, sizeof(an_value *))};
    an_code code = f.folded && f.results ? fold(func, &f, error) : an_no_memory(error);
    free(f.folded);
    free(f.results);
    free(f.tensors);
    return code;
}
