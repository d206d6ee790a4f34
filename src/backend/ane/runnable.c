#include "backend/ane/runnable.h"

#include <stdlib.h>

#include "backend/ane/device.h"
#include "backend/cpu/cpu.h"
#include "base/watch.h"
#include "ir/builder.h"
#include "ir/clone.h"
#include "ir/expand.h"
#include "mil/port/names.h"
#include "mil/port/port.h"

/* The device's fp16 and its approximate activations stay within this share of an output's length. */
static const double TOLERANCE = 0.05;

typedef struct {
    an_ane_program *program;
    an_tensor *outputs; /* in the caller's types, which the device's need not be */
    size_t output_count;
    an_arena arena;
} runnable;

static bool refuse(const char *reason, an_error *why_not) {
    an_error_set(why_not, ANNEAL_UNSUPPORTED, "%s", reason);
    return false;
}

/* The gate has applied the known rules. Beyond those, Apple's compiler judges. */
bool an_ane_runnable_supports(const an_op *op, an_error *why_not) {
    if (an_op_is(op->kind, AN_READS_STATE | AN_WRITES_STATE))
        return refuse("it keeps no state; anneal mil port makes that an input and an output", why_not);
    return !an_op_is(op->kind, AN_COMPOSITE) || refuse("it is no operation of MIL", why_not);
}

/* ---- Evaluating ---- */

static size_t elements(const an_type *type) { return (size_t)an_type_elements(type, 0); }

static void convert(an_dtype to_type, uint8_t *to, an_dtype from_type, const uint8_t *from, size_t count) {
    if (to_type == from_type)
        memcpy(to, from, count * an_dtype_bits(to_type) / 8);
    else
        for (size_t i = 0; i < count; i++) an_element_set(to_type, to, i, an_element_get(from_type, from, i));
}

static bool all_finite(an_dtype dtype, const uint8_t *bytes, size_t count) {
    bool finite = true;
    if (dtype == AN_FP16)
        for (size_t i = 0; i < count; i++) finite &= an_half_is_finite((uint16_t)(bytes[2 * i + 1] << 8));
    if (dtype == AN_FP32)
        for (size_t i = 0; i < count; i++) finite &= isfinite(an_element_get(AN_FP32, bytes, i));
    return finite;
}

static size_t row_offset(const an_ane_port *port, size_t row) {
    size_t offset = 0;
    for (size_t axis = AN_PORT_AXES - 1; axis-- > 0;) {
        offset += row % port->sizes[axis] * port->strides[axis];
        row /= port->sizes[axis];
    }
    return offset;
}

/* Between a dense tensor and the device's rows. The types differ if the program was ported to fp16. Gives whether every
 * element is finite. */
static bool transfer(const an_ane_port *port, uint8_t *device, an_dtype dtype, uint8_t *dense, int side) {
    size_t width = port->sizes[AN_PORT_AXES - 1];
    bool finite = true;
    for (size_t row = 0, rows = elements(&port->type) / width; row < rows; row++) {
        uint8_t *theirs = device + row_offset(port, row);
        uint8_t *ours = dense + row * width * (an_dtype_bits(dtype) / 8);
        if (side == AN_IN)
            convert(port->type.dtype, theirs, dtype, ours, width);
        else
            convert(dtype, ours, port->type.dtype, theirs, width);
        finite &= all_finite(port->type.dtype, theirs, width);
    }
    return finite;
}

/* NaN does not reliably pass through the device, so it is looked for on the way in too. `odd` gets the name of the
 * first tensor that is not finite. */
static an_code exchange(const runnable *r, int side, const an_tensor *tensors, const char **odd, an_error *error) {
    const an_ane_function *function = r->program->functions;
    for (size_t i = 0; i < function->counts[side]; i++) {
        const an_ane_port *port = &function->ports[side][i];
        uint8_t *memory;
        AN_TRY(an_ane_map(r->program, side, port->slot, &memory, error));
        if (!transfer(port, memory, tensors[i].type.dtype, (uint8_t *)tensors[i].data, side) && !*odd)
            *odd = port->name;
        an_ane_unmap(r->program, side, port->slot);
    }
    return ANNEAL_OK;
}

static an_code run(const runnable *r, const an_tensor *inputs, const char **overflowed, an_error *error) {
    const char *odd = *overflowed = NULL;
    AN_TRY(exchange(r, AN_IN, inputs, &odd, error));
    if (odd)
        return an_fail(error, ANNEAL_INVALID,
                       "the input %s holds a number that is not finite in the Neural Engine's type", odd);
    AN_TRY(an_ane_evaluate(r->program, 0, error));
    return exchange(r, AN_OUT, r->outputs, overflowed, error);
}

an_code an_ane_runnable_evaluate(an_runnable *handle, const an_evaluation *evaluation, an_error *error) {
    const runnable *r = (runnable *)handle;
    if (evaluation->interrupted && evaluation->interrupted(evaluation->user))
        return an_fail(error, ANNEAL_CANCELLED, "the evaluation was cancelled");
    const char *overflowed;
    AN_TRY(run(r, evaluation->inputs, &overflowed, error));
    if (overflowed)
        return an_fail(
            error, ANNEAL_BACKEND,
            "the output %s is not finite: a sum overflows on the Neural Engine at 32,768, so scale the input down",
            overflowed);
    memcpy(evaluation->outputs, r->outputs, r->output_count * sizeof *r->outputs);
    return evaluation->deliver ? evaluation->deliver(evaluation->user, error) : ANNEAL_OK;
}

/* ---- The check against the CPU ---- */

static bool invent_inputs(const an_func *func, double size, an_arena *arena, an_tensor *inputs) {
    for (size_t i = 0; i < func->input_count; i++) {
        const an_type *type = &func->inputs[i]->type;
        void *data = an_arena_alloc(arena, an_type_bytes(type));
        if (!data) return false;
        for (size_t j = 0; j < elements(type); j++) {
            double wave = (double)((j + 977 * i) * 2654435761U >> 8 & 1023) / 1024;
            an_element_set(type->dtype, data, j, an_dtype_is_float(type->dtype) ? size * (wave - 0.25) : wave < 0.5);
        }
        inputs[i] = (an_tensor){*type, data};
    }
    return true;
}

static bool agrees(const an_tensor *found, const an_tensor *expected) {
    double size = 0, miss = 0;
    for (size_t i = 0; i < elements(&found->type); i++) {
        double right = an_element_get(expected->type.dtype, expected->data, i);
        if (!isfinite(right)) continue;
        size += right * right + 1e-6;
        miss += pow(an_element_get(found->type.dtype, found->data, i) - right, 2);
    }
    return miss <= TOLERANCE * TOLERANCE * size;
}

/* Made-up inputs may overflow a sound program, so smaller ones are tried before it is blamed. */
static an_code compare(const runnable *r, const an_func *func, an_runnable *cpu, an_arena *arena, an_error *error) {
    an_tensor *inputs = an_arena_alloc(arena, (func->input_count + func->output_count) * sizeof *inputs),
              *expected = inputs + func->input_count;
    const char *overflowed = "";
    for (int shift = 0; overflowed && shift <= 8; shift += 4) {
        if (!inputs || !invent_inputs(func, ldexp(1, -shift), arena, inputs)) return an_no_memory(error);
        AN_TRY(run(r, inputs, &overflowed, error));
    }
    an_evaluation evaluation = {.inputs = inputs,
                                .outputs = expected,
                                .interrupted = an_watch_poll_callback,
                                .user = func->program->bounds.watch};
    AN_TRY(an_cpu_backend.evaluate(cpu, &evaluation, error));
    for (size_t i = 0; i < func->output_count; i++)
        if (!agrees(&r->outputs[i], &expected[i]))
            return an_fail(error, ANNEAL_BACKEND, "on a test input, the Neural Engine's %s differs from the CPU's",
                           func->outputs[i]->name);
    return ANNEAL_OK;
}

static an_code check_against_cpu(const runnable *r, const an_func *func, const an_runnable_options *options,
                                 an_error *error) {
    for (const an_op *op = func->ops; op; op = op->next)
        if (!an_cpu_backend.supports(op, AN_IN_EVALUATION, NULL))
            return an_fail(error, ANNEAL_UNSUPPORTED,
                           "the CPU cannot check %s against the Neural Engine; --verbatim runs it unchecked",
                           an_op_name(op));
    an_runnable *cpu;
    AN_TRY(an_cpu_backend.compile_program(func, options, &cpu, error));
    an_arena arena = {0};
    an_code code = compare(r, func, cpu, &arena, error);
    an_arena_free(&arena);
    an_cpu_backend.destroy_program(cpu);
    return code;
}

/* ---- Compiling ---- */

/* The passes may leave an identity, which the device refuses. */
static bool spell_out(an_builder *b, an_op *op, void *user) {
    (void)user;
    an_value *x = an_op_arg(op, "x");
    if (op->kind != AN_OP_IDENTITY || !an_dtype_is_float(x->type.dtype)) return false;
    an_define(b, op->results, AN_BINARY(b, MUL, x, an_scalar(b, x->type.dtype, 1)));
    return true;
}

typedef struct {
    bool old_dialect, fp16_io;
} form;

static an_code load_form(runnable *r, const an_func *func, const an_ane_route *route, form f, bool verbatim,
                         an_error *error) {
    an_program *source = an_program_new();
    an_buffer notes = {0};
    an_func *copy;
    if (source) source->bounds = func->program->bounds;
    an_code code = source ? an_func_clone(func, source, &copy, error) : an_no_memory(error);
    if (code == ANNEAL_OK) {
        copy->name = "main";
        source->minor_version = func->program->minor_version;
        source->build_info = func->program->build_info;
        source->build_info_count = func->program->build_info_count;
    }
    if (code == ANNEAL_OK && !verbatim) code = an_rewrite(copy, spell_out, NULL, error);
    if (code == ANNEAL_OK && !verbatim)
        code = an_mil_port(source, &(an_port_options){f.old_dialect ? 16 : 18, NULL, f.fp16_io}, &notes, error);
    if (code == ANNEAL_OK && !verbatim) code = an_mil_rename_values(copy, error);
    if (code == ANNEAL_OK) source->bounds = (an_bounds){0}; /* what follows belongs to the device's thread */
    if (code == ANNEAL_OK) code = an_ane_load(route, source, !verbatim, &r->program, error);
    an_buffer_free(&notes);
    an_program_free(source);
    return code;
}

static bool has_fp32(an_value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i]->type.dtype == AN_FP32) return true;
    return false;
}

/* Forms that the device is known to refuse are passed over. The first refusal is the one reported. */
static an_code load_any_form(runnable *r, const an_func *func, const an_machine_record *known, an_error *error) {
    static const form forms[] = {{false, false}, {false, true}, {true, false}, {true, true}};
    bool wide = has_fp32(func->inputs, func->input_count) || has_fp32(func->outputs, func->output_count);
    an_error first = {0}, failure;
    for (const form *f = forms; f < forms + AN_COUNT(forms); f++) {
        if ((known->old_dialect && !f->old_dialect) || (f->fp16_io ? !wide : wide && known->fp16_io)) continue;
        an_code code = load_form(r, func, an_ane_route_find(known->ane_route), *f, false, &failure);
        if (code == ANNEAL_OK) {
            an_ane_learn(f->old_dialect, f->fp16_io);
            return code;
        }
        if (code != ANNEAL_UNSUPPORTED) return an_fail(error, code, "%s", failure.message);
        if (first.code == ANNEAL_OK) first = failure;
    }
    return an_fail(error, ANNEAL_UNSUPPORTED, "the Neural Engine refused the program in every form: %s", first.message);
}

static an_code check_ports(const an_func *func, an_error *error) {
    if (!func->input_count || !func->output_count)
        return an_fail(error, ANNEAL_UNSUPPORTED, "the Neural Engine needs an input and an output");
    for (size_t i = 0; i < func->input_count + func->output_count; i++) {
        bool is_output = i >= func->input_count;
        const an_value *port = is_output ? func->outputs[i - func->input_count] : func->inputs[i];
        bool computed = !is_output || (port->op && !an_value_is_constant(port));
        for (size_t j = func->input_count; j < i; j++) computed &= func->outputs[j - func->input_count] != port;
        if (an_type_elements(&port->type, 0) <= 0 || port->type.state || !computed)
            return an_fail(
                error, ANNEAL_UNSUPPORTED,
                "the Neural Engine cannot pass %s: it needs tensors of fixed sizes, and each output computed once",
                port->name);
    }
    return ANNEAL_OK;
}

static an_code build(runnable *r, const an_func *func, const an_runnable_options *options, an_error *error) {
    AN_TRY(check_ports(func, error));
    r->outputs = an_arena_alloc(&r->arena, func->output_count * sizeof *r->outputs);
    for (; r->outputs && r->output_count < func->output_count; r->output_count++) {
        const an_type *type = &func->outputs[r->output_count]->type;
        r->outputs[r->output_count] = (an_tensor){*type, an_arena_alloc(&r->arena, an_type_bytes(type))};
        if (!r->outputs[r->output_count].data) break;
    }
    if (r->output_count < func->output_count) return an_no_memory(error);
    an_machine_record known;
    AN_TRY(an_ane_enter(&known, error));
    an_code code = options->verbatim ? load_form(r, func, an_ane_route_find(known.ane_route), (form){0}, true, error)
                                     : load_any_form(r, func, &known, error);
    an_ane_leave();
    return code != ANNEAL_OK || options->verbatim ? code : check_against_cpu(r, func, options, error);
}

void an_ane_runnable_free(an_runnable *handle) {
    runnable *r = (runnable *)handle;
    if (!r) return;
    an_ane_unload(r->program);
    an_arena_free(&r->arena);
    free(r);
}

an_code an_ane_runnable_new(const an_func *func, const an_runnable_options *options, an_runnable **out,
                            an_error *error) {
    runnable *r = calloc(1, sizeof *r);
    *out = (an_runnable *)r;
    an_code code = r ? build(r, func, options, error) : an_no_memory(error);
    if (code == ANNEAL_OK) return code;
    an_ane_runnable_free(*out);
    *out = NULL;
    return code;
}

an_runnable_info an_ane_runnable_describe(const an_runnable *handle) {
    const runnable *r = (const runnable *)handle;
    char route = r->program->route->letter;
    return (an_runnable_info){route == 'A' ? "route A" : route == 'B' ? "route B" : "route C", 1, r->arena.bytes, NULL};
}
