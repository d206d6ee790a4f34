/* compiler.c: what the device accepts, and how it lays out tensors. */
#include <stdio.h>
#include <stdlib.h>

#include "double/double.h"
#include "ir/verify.h"
#include "mil/read.h"

enum { PROGRAM_LIMIT = 119 };

#define NEVER                                                                                                          \
    "gather gather_nd gather_along_axis scatter scatter_nd topk argsort reduce_argmax cumsum one_hot band_part "       \
    "logical_or read_state write_state coreml_update_state"

static bool is_output(const an_func *func, const an_value *value) {
    for (size_t i = 0; i < func->output_count; i++)
        if (func->outputs[i] == value) return true;
    return false;
}

static const char *refuse_value(const an_value *value) {
    const an_type *type = &value->type;
    if (!an_type_is_fixed(type)) return "a size is not fixed";
    if (is_set("fp32-io-cast") && type->dtype == AN_FP32 && type->rank) return "fp32";
    return type->rank == 4 && type->dims[1] > (is_set("dimension-limit") ? 31999 : 65536) ? "too many channels" : NULL;
}

static const char *refuse_op(const an_func *func, const an_op *op) {
    const char *name = an_op_name(op);
    bool refused = an_is_among(name, NEVER) || an_op_is(op->kind, AN_COMPOSITE) ||
                   (op->kind == AN_OP_IDENTITY && is_output(func, op->results));
    refused |=
        (op->kind == AN_OP_RSQRT && !an_op_arg(op, "epsilon")) || (op->kind == AN_OP_GELU && !an_op_arg(op, "mode"));
    refused |= is_set("matmul-portability") && an_is_among(name, "matmul scaled_dot_product_attention");
    refused |= is_set("concat-rejected") && op->kind == AN_OP_CONCAT;
    refused |= is_set("int8-rejected") && an_is_among(name, "constexpr_affine_dequantize");
    refused |= is_set("op-argument-form") &&
               (op->kind == AN_OP_REDUCE_MEAN || (op->kind == AN_OP_CONV && an_op_arg(op, "bias")));
    return refused ? name : op->result_count ? refuse_value(op->results) : NULL;
}

static const char *refuse(const an_program *source) {
    if (is_set("mil-dialect") && source->minor_version != 0) return "program(1.3)";
    if (source->funcs->next && (is_set("one-function") || source->minor_version == 0)) return "several functions";
    size_t blobs = 0, bytes = 0;
    const char *reason = NULL;
    for (const an_func *func = source->funcs; func && !reason; func = func->next) {
        if (func->opset > (source->minor_version ? 26 : 17)) return "the opset is too new for this dialect";
        if (an_max(func->input_count, func->output_count) > MOST_PORTS) return "too many ports";
        for (size_t i = 0; i < func->input_count && !reason; i++) reason = refuse_value(func->inputs[i]);
        for (const an_op *op = func->ops; op && !reason; op = op->next) {
            reason = refuse_op(func, op);
            blobs += op->data.blob.path != NULL;
            bytes += op->data.blob.path ? an_type_bytes(&op->results->type) : 0;
        }
    }
    if (is_set("blob-count-16") && blobs > 16) return "too many blobs";
    return is_set("program-weight-ceiling") && bytes > 1500000000 ? "too many weights" : reason;
}

static int by_name(const void *a, const void *b) { return strcmp(((const port *)a)->name, ((const port *)b)->name); }

static port *lay_out(an_value *const *values, size_t count, bool dense) {
    port *ports = allocate(count * sizeof *ports);
    for (size_t i = 0; i < count; i++) {
        const an_type *type = &values[i]->type;
        size_t width = (size_t)(type->rank ? type->dims[type->rank - 1] : 1),
               bytes = width * an_dtype_bits(type->dtype) / 8;
        size_t stride = dense || is_set("dense-rows") ? bytes : an_round_up(bytes, 64) + (is_set("wide-rows") ? 64 : 0);
        ports[i] = (port){values[i]->name, *type, (size_t)an_type_elements(type, 0) / width, bytes, stride};
    }
    qsort(ports, count, sizeof *ports, by_name);
    return ports;
}

static compiled *build(an_program *source, bool dense) {
    compiled *c = allocate(sizeof *c);
    c->source = source;
    for (const an_func *func = source->funcs; func; func = func->next) c->count++;
    procedure *p = c->procedures = allocate(c->count * sizeof *p);
    size_t symbols[2] = {0};
    for (an_func *func = source->funcs; func; func = func->next, p++) {
        *p = (procedure){.name = func->name,
                         .counts = {func->input_count, func->output_count},
                         .first_symbol = {symbols[0], symbols[1]}};
        p->ports[0] = lay_out(func->inputs, func->input_count, dense);
        p->ports[1] = lay_out(func->outputs, func->output_count, dense);
        for (int side = 0; side < 2; side++) symbols[side] += p->counts[side];
        prepare(p, func);
    }
    return c;
}

static verdict refusal(const char *stage, const char *reason) {
    verdict v = {1, ""};
    (void)snprintf(v.text, sizeof v.text, "_ANECompiler : ANECCompile() FAILED, %s (%s)", stage, reason);
    counts.refusals++;
    return v;
}

verdict compile_file(const char *path, bool dense, compiled **out) {
    static bool failed_last;
    failed_last = is_set("transient-compile-failure") && !failed_last;
    if (failed_last) return refusal("CompilationFailure", "for no reason");
    an_program *source;
    an_error error;
    an_code code = an_mil_read(path, &source, NULL, &error);
    for (const an_func *func = code == ANNEAL_OK ? source->funcs : NULL; func && code == ANNEAL_OK; func = func->next)
        code = an_verify(func, &error);
    REQUIRE(code == ANNEAL_OK, "the staged program is unsound: %s", error.message);
    REQUIRE(source->file_count <= 1 || !is_set("multi-weight-file"), "there are several weight files");
    const char *reason = refuse(source);
    verdict v = reason ? refusal("InvalidMILProgram", reason) : (verdict){0};
    if (reason)
        an_program_free(source);
    else
        *out = build(source, dense);
    if (!reason) counts.compiles++;
    return v;
}

verdict load_program(void) {
    static int turned_away;
    bool full = (is_set("loaded-program-limit") ? counts.compiles - 1 : counts.programs) >= PROGRAM_LIMIT;
    if (!full && is_set("machine-wide-pool") && turned_away < 3) {
        turned_away++;
        full = true;
    }
    if (full)
        return is_set("macos27-errors") ? (verdict){54, "no ANE resources (transient; retry later)"}
                                        : (verdict){54, "no ANE resources, underlying 0x5"};
    counts.programs++;
    if (counts.programs > counts.most_programs) counts.most_programs = counts.programs;
    publish();
    return (verdict){0};
}

void unload_program(void) { counts.programs--; }
