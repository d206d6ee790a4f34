/* port.c: the order of the rewrites. Each leaves alone what it cannot lower, and what is left at the end is refused. */
#include "mil/port/port.h"

#include "base/assert.h"
#include "ir/passes.h"
#include "ir/verify.h"
#include "mil/blobs.h"
#include "mil/opset.h"
#include "mil/port/boundary.h"
#include "mil/port/constants.h"
#include "mil/port/down.h"
#include "mil/port/extensions.h"
#include "mil/port/names.h"
#include "mil/port/up.h"

/* ---- What is left ---- */

typedef struct {
    const an_func *func;
    int from, to, depth;
    an_diagnostics refusals;
} judge;

/* Why the operation cannot stay as it is, or NULL. */
static const char *obstacle(const judge *j, const an_op *op) {
    an_opset_need need = an_op_needs(op);
    const char *name = an_op_name(op);
    const an_value *indices = an_op_arg(op, "indices");
    if (need.opset > j->to) return need.feature;
    if (op->kind == AN_OP_CONST && op->data.blob.path && an_blob_opset(op->results->type.dtype) > j->to)
        return "a blob of this type, whose weight file is needed to spell it out,";
    if ((j->from < 17) == (j->to < 17)) return NULL;
    if (an_is_among(name, "crop_resize non_maximum_suppression")) return "the same meaning of the operation";
    /* Indices were wrapped only for the operations that anneal knows, outside nested blocks. */
    bool unwrapped = op->kind == AN_OP_OTHER || j->depth;
    if (j->to < 17 || !unwrapped || !indices || an_op_is(op->kind, AN_CONSTEXPR)) return NULL;
    return an_port_has_no_negatives(indices) ? NULL : "an index that may be negative";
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

/* ---- The order ---- */

static an_code lower_ops(an_func *func, an_error *error) {
    static const an_rewrite_fn sweeps[] = {an_port_ios18_op, an_port_old_constant, an_port_ios17_op, an_port_integers,
                                           an_port_floats};
    for (size_t i = 0; i < func->input_count + func->output_count; i++) {
        const an_value *port = i < func->input_count ? func->inputs[i] : func->outputs[i - func->input_count];
        if (an_dtype_is_short(port->type.dtype))
            return an_fail(error, ANNEAL_UNSUPPORTED, "cannot port %.80s: an input or output of %s is not in ios16",
                           port->name, an_dtype_name(port->type.dtype));
    }
    for (size_t i = 0; i < AN_COUNT(sweeps); i++) AN_TRY(an_rewrite(func, sweeps[i], NULL, error));
    return ANNEAL_OK;
}

static an_code port_function(an_func *func, const an_port_options *options, an_buffer *notes, an_error *error) {
    AN_TRY(an_verify(func, error));
    AN_TRY(an_pass_prune(func, error));
    size_t first_new = func->value_count;
    int from = func->opset, to = options->opset ? options->opset : from;
    /* A composite's parts may need a newer opset than the function's own, so they are lowered and judged even if the
     * opset stays. */
    bool decomposes = an_port_has_composites(func);
    AN_TRY(an_port_remove_extensions(func, error));
    if (decomposes) AN_TRY(an_pass_prune(func, error));
    if (decomposes) AN_TRY(an_verify(func, error)); /* an operand that had to be a constant may now be computed */
    AN_TRY(an_port_refuse_extensions(func, error));
    if (options->opset == 16) AN_TRY(an_port_states(func, notes, error));
    if (to < 17 && (from >= 17 || decomposes)) AN_TRY(lower_ops(func, error));
    if (options->opset == 18) AN_TRY(an_rewrite(func, an_port_new_constant, NULL, error));
    if (options->opset == 18 && from < 17) AN_TRY(an_rewrite(func, an_port_wrap_indices, NULL, error));
    if (options->fp16_io) AN_TRY(an_port_fp16_io(func, notes, error));
    func->opset = to;
    AN_TRY(an_pass_prune(func, error));
    AN_TRY(an_port_name_new_values(func, first_new, error));
    if (options->opset || decomposes) AN_TRY(refuse_the_rest(func, from, error));
    return an_verify(func, error);
}

static an_code set_header(an_program *program, int opset, an_error *error) {
    /* Apple's compiler is known to take this version. */
    static const an_build_entry version = {"coremlc-version", "3505.4.1"};
    program->minor_version = opset == 16 ? 0 : 3;
    program->build_info = an_arena_copy(&program->arena, &version, sizeof version);
    program->build_info_count = 1;
    return program->build_info ? ANNEAL_OK : an_no_memory(error);
}

an_code an_mil_port(an_program *program, const an_port_options *options, an_buffer *notes, an_error *error) {
    AN_ASSERT(options->opset == 0 || options->opset == 16 || options->opset == 18);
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
