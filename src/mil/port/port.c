/* port.c: the order of the rewrites, the names of what they add, and the refusal of what is left. */
#include "mil/port.h"

#include <stdio.h>

#include "ir/lower.h"
#include "ir/passes.h"
#include "mil/blobs.h"
#include "mil/opset.h"
#include "mil/port/steps.h"
#include "mil/scope.h"

void an_drop_arg(an_op *op, const char *name) {
    size_t kept = 0;
    for (size_t i = 0; i < op->arg_count; i++)
        if (strcmp(op->args[i].name, name) != 0) op->args[kept++] = op->args[i];
    op->arg_count = kept;
}

void an_set_arg(an_op *op, const char *name, an_value *value) {
    for (size_t i = 0; value && i < op->arg_count; i++)
        if (strcmp(op->args[i].name, name) == 0) op->args[i].value = value;
}

an_value *an_along_axis(an_builder *b, an_value *value, int axis, int rank) {
    if (!value || value->type.rank == 0 || axis == rank - 1) return value;
    int64_t shape[AN_MAX_RANK] = {-1, 1, 1, 1, 1, 1, 1, 1};
    return AN_EMIT(b, AN_OP_RESHAPE, {"shape", an_ints(b, shape, (size_t)(rank - axis))}, {"x", value});
}

/* ---- Toward ios18 ---- */

static bool has_no_negatives(const an_value *indices) {
    if (!an_dtype_is_signed(indices->type.dtype)) return true;
    bool none = an_value_known(indices);
    for (int64_t i = 0; none && i < an_type_elements(&indices->type, 0); i++)
        none = an_value_number(indices, (size_t)i) >= 0;
    return none;
}

/* From ios17 a negative index no longer counts from the end. */
static bool wrap_indices(an_builder *b, an_op *op, void *user) {
    (void)user;
    an_value *indices = an_op_arg(op, "indices"), *x = an_op_arg(op, "x");
    int axis;
    if ((op->kind != AN_OP_GATHER && op->kind != AN_OP_GATHER_ALONG_AXIS) || has_no_negatives(indices) ||
        an_axis_of(op, "axis", 0, x->type.rank, &axis, &b->error) != ANNEAL_OK)
        return false;
    indices = an_cast(b, indices, AN_INT32);
    an_value *negative = AN_BINARY(b, LESS, indices, an_int(b, 0));
    an_value *wrapped = AN_BINARY(b, ADD, indices, an_size_of(b, x, axis));
    an_set_arg(op, "indices", AN_EMIT(b, AN_OP_SELECT, {"a", wrapped}, {"b", indices}, {"cond", negative}));
    return false;
}

/* ---- What is left ---- */

typedef struct {
    const an_func *func;
    int from, to, depth;
    an_diagnostics refusals;
} judge;

/* Why the operation cannot stay as it is, or NULL. */
static const char *obstacle(const judge *j, const an_op *op) {
    an_need need = an_op_needs(op);
    const char *name = an_op_name(op);
    const an_value *indices = an_op_arg(op, "indices");
    if (need.opset > j->to) return need.feature;
    if (op->kind == AN_OP_CONST && op->data.blob.path && an_blob_opset(op->results->type.dtype) > j->to)
        return "a blob of this type, whose weight file is needed to spell it out,";
    if ((j->from < 17) == (j->to < 17)) return NULL;
    if (an_is_among(name, "crop_resize non_maximum_suppression")) return "the same meaning of the operation";
    bool unwrapped = op->kind == AN_OP_OTHER || j->depth;
    return j->to >= 17 && unwrapped && indices && !an_op_is(op->kind, AN_CONSTEXPR) && !has_no_negatives(indices)
               ? "an index that may be negative"
               : NULL;
}

static void judge_ops(judge *j, const an_op *ops) {
    for (const an_op *op = ops; op; op = op->next) {
        const char *feature = obstacle(j, op);
        an_diagnostic what = {
            .code = ANNEAL_UNSUPPORTED, .rule = "port", .function = j->func->name, .place = op->place};
        if (feature)
            an_diagnose(&j->refusals, what, "cannot port %s (%.80s): %s is not in ios%d", an_op_name(op),
                        op->result_count ? op->results->name : j->func->name, feature, j->to);
        j->depth++;
        for (const an_block *block = op->blocks; block; block = block->next) judge_ops(j, block->ops);
        j->depth--;
    }
}

static an_code refuse_the_rest(const an_func *func, int from, an_error *error) {
    judge j = {.func = func, .from = from, .to = func->opset};
    judge_ops(&j, func->ops);
    an_code code = an_diagnostics_result(&j.refusals, func->program, false, error);
    an_diagnostics_free(&j.refusals);
    return code;
}

/* ---- Names ---- */

typedef struct {
    an_scope taken;
    an_arena *arena;
    size_t first_new, next;
    bool failed;
} namer;

static void note_names(an_op *op, void *user) {
    namer *n = user;
    for (size_t i = 0; i < op->result_count && !op->is_inline; i++)
        if (op->results[i].id < n->first_new) n->failed |= !an_scope_define(&n->taken, &op->results[i]);
    for (const an_block *block = op->blocks; block; block = block->next)
        for (size_t i = 0; i < block->input_count; i++) n->failed |= !an_scope_define(&n->taken, block->inputs[i]);
}

static void rename_value(namer *n, an_value *value) {
    char name[64];
    do (void)snprintf(name, sizeof name, "ported_%zu", n->next++);
    while (an_scope_find(&n->taken, name, strlen(name)));
    const char *kept = an_arena_copy(n->arena, name, strlen(name));
    if (kept) value->name = kept;
    n->failed |= !kept;
}

/* A new value that is an output has been named already. The builder's names are "v" and the id. */
static void name_new(an_op *op, void *user) {
    namer *n = user;
    for (an_value *value = op->results; value < op->results + op->result_count; value++) {
        char name[64];
        (void)snprintf(name, sizeof name, "v%zu", value->id);
        if (value->id >= n->first_new && strcmp(name, value->name) == 0) rename_value(n, value);
    }
}

static an_code name_new_values(an_func *func, size_t first_new, an_error *error) {
    namer n = {.arena = &func->program->arena, .first_new = first_new};
    for (size_t i = 0; i < func->input_count; i++) n.failed |= !an_scope_define(&n.taken, func->inputs[i]);
    an_each_op(func->ops, note_names, &n);
    an_each_op(func->ops, name_new, &n);
    an_scope_free(&n.taken);
    return n.failed ? an_no_memory(error) : ANNEAL_OK;
}

static void forget_names(an_op *op, void *user) {
    namer *n = user;
    op->is_inline = false;
    for (an_value *value = op->results; value < op->results + op->result_count; value++)
        if (an_scope_find(&n->taken, value->name, strlen(value->name)) != value) rename_value(n, value);
}

an_code an_mil_rename_values(an_func *func, an_error *error) {
    namer n = {.arena = &func->program->arena};
    for (size_t i = 0; i < func->input_count; i++) n.failed |= !an_scope_define(&n.taken, func->inputs[i]);
    for (size_t i = 0; i < func->output_count; i++) n.failed |= !an_scope_define(&n.taken, func->outputs[i]);
    an_each_op(func->ops, forget_names, &n);
    an_scope_free(&n.taken);
    return n.failed ? an_no_memory(error) : ANNEAL_OK;
}

/* ---- The order ---- */

static an_code lower(an_func *func, an_buffer *notes, an_error *error) {
    static const an_rewrite_fn sweeps[] = {an_port_ios18_op, an_port_old_constant, an_port_ios17_op, an_port_integers,
                                           an_port_floats};
    AN_TRY(an_port_states(func, notes, error));
    for (size_t i = 0; i < func->input_count + func->output_count; i++) {
        const an_value *port = i < func->input_count ? func->inputs[i] : func->outputs[i - func->input_count];
        if (an_dtype_is_short(port->type.dtype) && func->opset >= 17)
            return an_fail(error, ANNEAL_UNSUPPORTED, "cannot port %.80s: an input or output of %s is not in ios16",
                           port->name, an_dtype_name(port->type.dtype));
    }
    for (size_t i = 0; func->opset >= 17 && i < AN_COUNT(sweeps); i++) AN_TRY(an_rewrite(func, sweeps[i], NULL, error));
    return ANNEAL_OK;
}

static an_code port_function(an_func *func, const an_port_options *options, an_buffer *notes, an_error *error) {
    AN_TRY(an_verify(func, error));
    AN_TRY(an_pass_prune(func, error));
    size_t first_new = func->value_count;
    int from = func->opset;
    if (options->opset == 16) AN_TRY(lower(func, notes, error));
    if (options->opset == 18) AN_TRY(an_rewrite(func, an_port_new_constant, NULL, error));
    if (options->opset == 18 && from < 17) AN_TRY(an_rewrite(func, wrap_indices, NULL, error));
    if (options->fp16_io) AN_TRY(an_port_fp16_io(func, notes, error));
    if (options->opset) func->opset = options->opset;
    AN_TRY(an_pass_prune(func, error));
    AN_TRY(name_new_values(func, first_new, error));
    if (options->opset) AN_TRY(refuse_the_rest(func, from, error));
    return an_verify(func, error);
}

static an_code set_header(an_program *program, int opset, an_error *error) {
    static const an_build_entry version = {"coremlc-version",
                                           "3505.4.1"}; /* one that Apple's compiler is known to take */
    program->minor_version = opset == 16 ? 0 : 3;
    program->build_info = an_arena_copy(&program->arena, &version, sizeof version);
    program->build_info_count = 1;
    return program->build_info ? ANNEAL_OK : an_no_memory(error);
}

an_code an_mil_port(an_program *program, const an_port_options *options, an_buffer *notes, an_error *error) {
    bool takes_default = !options->function && options->opset == 16 && program->default_func && program->funcs->next;
    if (takes_default)
        an_buffer_printf(notes, "ios16 has one function in a program, so only the default, %s, is kept\n",
                         program->default_func);
    if (options->function || takes_default) {
        an_func *only;
        AN_TRY(an_choose_func(program, options->function, &only, error));
        if (strcmp(only->name, "main") != 0) an_buffer_printf(notes, "the function %s is now main\n", only->name);
        program->funcs = only;
        program->default_func = NULL;
        only->next = NULL;
        only->name = "main";
    }
    if (options->opset == 16 && program->funcs->next)
        return an_fail(error, ANNEAL_UNSUPPORTED,
                       "ios16 has one function in a program: choose %.80s, %.80s or another with --function",
                       program->funcs->name, program->funcs->next->name);
    for (an_func *func = program->funcs; func; func = func->next) AN_TRY(port_function(func, options, notes, error));
    if (options->opset) AN_TRY(set_header(program, options->opset, error));
    return notes->failed ? an_no_memory(error) : ANNEAL_OK;
}
