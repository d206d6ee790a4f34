#include "api/ports.h"

#include <inttypes.h>
#include <stdlib.h>

#include "api/program.h"
#include "base/assert.h"

static const an_dtype DTYPES[] = {
    [ANNEAL_FP32] = AN_FP32,   [ANNEAL_FP16] = AN_FP16,   [ANNEAL_BOOL] = AN_BOOL,   [ANNEAL_INT8] = AN_INT8,
    [ANNEAL_INT16] = AN_INT16, [ANNEAL_INT32] = AN_INT32, [ANNEAL_UINT8] = AN_UINT8, [ANNEAL_UINT16] = AN_UINT16,
};

static bool is_listed(anneal_dtype dtype) { return (size_t)dtype < AN_COUNT(DTYPES); }
an_dtype an_dtype_from_public(anneal_dtype dtype) {
    AN_ASSERT(is_listed(dtype));
    return DTYPES[dtype];
}
const char *anneal_dtype_name(anneal_dtype dtype) { return is_listed(dtype) ? an_dtype_name(DTYPES[dtype]) : NULL; }
size_t anneal_dtype_size(anneal_dtype dtype) { return is_listed(dtype) ? an_dtype_bits(DTYPES[dtype]) / 8 : 0; }

anneal_dtype an_dtype_to_public(an_dtype dtype) {
    anneal_dtype found = ANNEAL_UINT16;
    while (found != ANNEAL_FP32 && DTYPES[found] != dtype) found--;
    return found;
}

/* ---- Describing ---- */

static bool describe_sizes(an_arena *arena, anneal_port *port, const an_flexible *sizes) {
    const an_flexible *kept = an_arena_copy(arena, sizes, sizeof *sizes);
    int64_t(*shapes)[AN_MAX_RANK] = an_arena_copy(arena, sizes->choices, sizes->choice_count * sizeof *shapes);
    const int64_t **choices = an_arena_alloc(arena, sizes->choice_count * sizeof *choices);
    if (!kept || !shapes || !choices) return false;
    for (size_t i = 0; i < sizes->choice_count; i++) choices[i] = shapes[i];
    port->usual = kept->usual;
    port->least = kept->low;
    port->greatest = kept->high;
    port->choices = sizes->choice_count ? choices : NULL;
    port->choice_count = sizes->choice_count;
    return true;
}

static const anneal_port *describe(an_arena *arena, const an_value *value, const an_flexible *sizes) {
    const an_type *type = &value->type;
    anneal_port *port = an_arena_alloc(arena, sizeof *port);
    int64_t *shape = an_arena_alloc(arena, sizeof type->dims);
    if (!port || !shape) return NULL;
    for (int i = 0; i < type->rank; i++) shape[i] = type->dims[i] < 0 ? -1 : type->dims[i];
    *port = (anneal_port){.name = an_arena_copy(arena, value->name, strlen(value->name)),
                          .dtype = an_dtype_to_public(type->dtype),
                          .rank = type->rank,
                          .shape = shape,
                          .byte_length = an_type_is_fixed(type) ? (int64_t)an_type_bytes(type) : -1};
    return port->name && (!sizes || describe_sizes(arena, port, sizes)) ? port : NULL;
}

bool an_ports_describe(anneal_program *program, const an_func *func) {
    an_arena *arena = &program->arena;
    anneal_program_info *info = &program->info;
    const anneal_port **inputs =
        an_arena_alloc(arena, (2 * func->input_count + func->output_count) * sizeof(anneal_port *));
    program->slots = an_arena_alloc(arena, func->input_count * sizeof *program->slots);
    program->inputs = an_arena_alloc(arena, func->input_count * sizeof *program->inputs);
    program->outputs = an_arena_alloc(arena, func->output_count * sizeof *program->outputs);
    if (!inputs || !program->slots || !program->inputs || !program->outputs) return false;
    const anneal_port **states = inputs + func->input_count, **outputs = states + func->input_count;
    for (size_t i = 0; i < func->input_count; i++) {
        const anneal_port *port = describe(arena, func->inputs[i], func->flexible ? func->flexible[i] : NULL);
        if (!port) return false;
        if (func->inputs[i]->type.state) {
            states[info->state_count++] = port;
        } else {
            program->slots[info->input_count] = i;
            inputs[info->input_count++] = port;
        }
    }
    for (size_t i = 0; i < func->output_count; i++) {
        outputs[i] = describe(arena, func->outputs[i], NULL);
        if (!outputs[i]) return false;
    }
    info->output_count = func->output_count;
    info->inputs = inputs;
    info->states = states;
    info->outputs = outputs;
    return true;
}

/* ---- Checking ---- */

an_type an_ports_type_of(const anneal_port *port) {
    an_type type = {.dtype = DTYPES[port->dtype], .rank = port->rank};
    for (int i = 0; i < port->rank; i++) type.dims[i] = port->shape[i] < 0 ? AN_UNKNOWN : port->shape[i];
    return type;
}

bool an_ports_usual_type(const anneal_port *port, an_type *out) {
    *out = an_ports_type_of(port);
    if (port->usual) memcpy(out->dims, port->usual, (size_t)port->rank * sizeof *out->dims);
    return an_type_fits(out) && an_type_is_fixed(out);
}

void an_ports_invent_elements(const an_type *type, void *data) {
    for (size_t i = 0, count = (size_t)an_type_elements(type, 0); i < count; i++)
        an_element_set(type->dtype, data, i, an_dtype_is_float(type->dtype) ? sin((double)i) : 1);
}

/* A `planned` tensor does not exist yet: it has no data, and some of its sizes may not be known. */
static an_code read_type(const anneal_tensor *tensor, bool planned, an_type *out, an_error *error) {
    if (!is_listed(tensor->dtype)) return an_fail(error, ANNEAL_INVALID, "%d is not a dtype", (int)tensor->dtype);
    if (tensor->rank < 0 || tensor->rank > AN_MAX_RANK || (tensor->rank && !tensor->shape))
        return an_fail(error, ANNEAL_INVALID, "it needs a rank from 0 to %d, and a shape", AN_MAX_RANK);
    *out = (an_type){.dtype = DTYPES[tensor->dtype], .rank = tensor->rank};
    for (int i = 0; i < tensor->rank; i++) {
        if (tensor->shape[i] < 0 && !planned)
            return an_fail(error, ANNEAL_INVALID, "its size on axis %d is negative", i);
        out->dims[i] = tensor->shape[i] < 0 ? AN_UNKNOWN : tensor->shape[i];
    }
    if (!an_type_fits(out)) return an_fail(error, ANNEAL_LIMIT, "%s is too large", an_type_format(out).text);
    if (planned) return ANNEAL_OK;
    if (tensor->byte_length != an_type_bytes(out))
        return an_fail(error, ANNEAL_INVALID, "it has %zu bytes, but %s takes %zu", tensor->byte_length,
                       an_type_format(out).text, an_type_bytes(out));
    return tensor->data || !tensor->byte_length ? ANNEAL_OK : an_fail(error, ANNEAL_INVALID, "its data is NULL");
}

static an_code check_tensor(const anneal_port *port, const anneal_tensor *tensor, bool planned, an_tensor *out,
                            an_error *error) {
    AN_TRY(read_type(tensor, planned, &out->type, error));
    an_type wanted = an_ports_type_of(port);
    if (!an_type_compatible(&out->type, &wanted))
        return an_fail(error, ANNEAL_INVALID, "it is %s, expected %s", an_type_format(&out->type).text,
                       an_type_format(&wanted).text);
    out->data = tensor->data ? tensor->data : "";
    if (!port->least || port->choices) return ANNEAL_OK;
    for (int i = 0; i < port->rank; i++) {
        int64_t size = tensor->shape[i];
        bool small = size >= 0 && size < port->least[i];
        if (small || (port->greatest[i] >= 0 && size > port->greatest[i]))
            return an_fail(error, ANNEAL_INVALID, "its size on axis %d is %" PRId64 ", expected at %s %" PRId64, i,
                           size, small ? "least" : "most", small ? port->least[i] : port->greatest[i]);
    }
    return ANNEAL_OK;
}

/* Whether input i has enumerated shapes, and a shape that is known. */
static bool must_be_a_choice(const anneal_program *program, const an_tensor *bound, size_t i) {
    return program->info.inputs[i]->choices && an_type_is_fixed(&bound[program->slots[i]].type);
}

/* The first input that lacks its shape of that number, or else the number of inputs. */
static size_t first_misfit(const anneal_program *program, const an_tensor *bound, size_t choice) {
    for (size_t i = 0; i < program->info.input_count; i++) {
        if (!must_be_a_choice(program, bound, i)) continue;
        const anneal_port *port = program->info.inputs[i];
        AN_ASSERT(choice < port->choice_count); /* inputs vary together */
        const int64_t *dims = bound[program->slots[i]].type.dims;
        if (memcmp(port->choices[choice], dims, (size_t)port->rank * sizeof *dims) != 0) return i;
    }
    return program->info.input_count;
}

static an_code check_choices(const anneal_program *program, const an_tensor *bound, an_error *error) {
    const anneal_program_info *info = &program->info;
    size_t choice_count = 0;
    for (size_t i = 0; i < info->input_count; i++)
        if (must_be_a_choice(program, bound, i)) choice_count = info->inputs[i]->choice_count;
    if (!choice_count) return ANNEAL_OK;
    size_t furthest = 0; /* the input that no choice got past */
    for (size_t choice = 0; choice < choice_count; choice++) {
        size_t misfit = first_misfit(program, bound, choice);
        if (misfit == info->input_count) return ANNEAL_OK;
        furthest = an_max(furthest, misfit);
    }
    return an_fail(error, ANNEAL_INVALID, "input %s: %s is not one of its enumerated shapes%s",
                   info->inputs[furthest]->name, an_type_format(&bound[program->slots[furthest]].type).text,
                   furthest ? " that go with the other inputs'" : "");
}

static an_code find_port(const anneal_program_info *info, const anneal_tensor *given, size_t index, size_t *out,
                         an_error *error) {
    const char *name = given[index].name;
    if ((name == NULL) != (given[0].name == NULL))
        return an_fail(error, ANNEAL_INVALID, "some inputs have names and some do not");
    for (size_t i = 0; i < info->input_count; i++) {
        *out = (index + i) % info->input_count; /* they usually come in order */
        if (name ? strcmp(name, info->inputs[*out]->name) == 0 : *out == index) return ANNEAL_OK;
    }
    if (name) return an_fail(error, ANNEAL_INVALID, "the function %s has no input named %.80s", info->function, name);
    return an_fail(error, ANNEAL_INVALID, "the function %s takes only %zu inputs", info->function, info->input_count);
}

static an_code bind(const anneal_program *program, const anneal_tensor *given, size_t count, bool planned,
                    an_tensor *bound, an_error *error) {
    const anneal_program_info *info = &program->info;
    for (size_t i = 0; i < info->input_count; i++) bound[program->slots[i]].data = NULL;
    for (size_t i = 0; i < count; i++) {
        size_t port;
        AN_TRY(find_port(info, given, i, &port, error));
        an_tensor *slot = &bound[program->slots[port]];
        an_code code = slot->data ? an_fail(error, ANNEAL_INVALID, "it is given twice")
                                  : check_tensor(info->inputs[port], &given[i], planned, slot, error);
        if (code != ANNEAL_OK) an_error_prefix(error, "input %s", info->inputs[port]->name);
        AN_TRY(code);
    }
    for (size_t i = 0; i < info->input_count; i++)
        if (!bound[program->slots[i]].data)
            return an_fail(error, ANNEAL_INVALID, "the input %s is missing", info->inputs[i]->name);
    return check_choices(program, bound, error);
}

an_code an_ports_bind_inputs(anneal_program *program, const anneal_tensor *given, size_t count, an_error *error) {
    return bind(program, given, count, false, program->inputs, error);
}

an_code an_ports_check_inputs(const anneal_program *program, const anneal_tensor *given, size_t count,
                              an_error *error) {
    an_tensor *bound = calloc(program->info.input_count + program->info.state_count + 1, sizeof *bound);
    an_code code = bound ? bind(program, given, count, true, bound, error) : an_no_memory(error);
    free(bound);
    return code;
}
