#include "backend/fold.h"

#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/fold_cost.h"
#include "base/watch.h"
#include "ir/builder.h"

/* Bytes of operands and results. Beyond these, an operation is left to run time; so are compressed weights. */
enum { LARGEST_FOLDED = 4 << 20, ALL_FOLDED = 64 << 20 };
/* The same for work, since a small pool or product may take hours. */
enum { LONGEST_FOLDED = 1 << 25, ALL_WORK = 1 << 27 };
/* For the results and what computing them takes. */
enum { MOST_MEMORY = 256 << 20 };

typedef struct {
    size_t bytes;
    double work;
} budget;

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

static bool can_fold(const folder *f, const an_op *op, budget *left) {
    if (op->kind == AN_OP_CONST || an_op_is(op->kind, AN_CONSTEXPR | AN_COMPOSITE) || op->kind == AN_OP_DEQUANTIZE)
        return false;
    size_t bytes = 0;
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        if (!an_value_data(arg->value) && !f->folded[arg->value->id]) return false;
        bytes += bytes_or_too_many(arg->value);
    }
    for (size_t i = 0; i < op->result_count; i++) bytes += bytes_or_too_many(&op->results[i]);
    if (bytes > an_min(left->bytes, LARGEST_FOLDED) || !an_cpu_backend.supports(op, AN_IN_EVALUATION, NULL))
        return false;
    double work = an_fold_cost(op);
    if (work > fmin(left->work, LONGEST_FOLDED)) return false;
    left->bytes -= bytes;
    left->work -= work;
    return true;
}

/* Moves the constants and what is folded to the front, and gives the link that follows them. */
static an_op **hoist(an_func *func, folder *f) {
    an_op *rest = NULL;
    an_op **front = &func->ops;
    an_op **back = &rest;
    budget left = {ALL_FOLDED, ALL_WORK};
    for (an_op *op = func->ops; op; op = op->next) {
        bool folds = !an_pass_stops(func) && can_fold(f, op, &left);
        for (size_t i = 0; folds && i < op->result_count; i++) {
            f->folded[op->results[i].id] = true;
            f->results[f->result_count++] = &op->results[i];
        }
        if (folds || op->kind == AN_OP_CONST) {
            *front = op;
            front = &op->next;
        } else {
            *back = op;
            back = &op->next;
        }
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
    an_op **end = hoist(func, f), *rest = *end;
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
    an_bounds bounds = func->program->bounds;
    bool too_large = false;
    an_runnable_options options = {.threads = 1,
                                   .memory_limit = an_min(bounds.memory ? bounds.memory : MOST_MEMORY, MOST_MEMORY),
                                   .watch = bounds.watch,
                                   .passed_limit = &too_large};
    an_evaluation evaluation = {.outputs = f->tensors, .interrupted = an_watch_poll_callback, .user = bounds.watch};
    an_error failure;
    *end = NULL;
    an_code code = an_cpu_backend.compile_program(&constants, &options, &runnable, &failure);
    *end = rest;
    if (code == ANNEAL_OK) code = an_cpu_backend.evaluate(runnable, &evaluation, &failure);
    if (code == ANNEAL_OK)
        code = an_rewrite(func, replace, f, error);
    else if (code == ANNEAL_NO_MEMORY && too_large)
        code = ANNEAL_OK; /* all is left to run time, which has the caller's own limit */
    else
        an_error_set(error, code, "%s", failure.message);
    an_cpu_backend.destroy_program(runnable);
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
