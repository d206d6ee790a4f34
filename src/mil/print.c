#include "mil/print.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ir/expand.h"
#include "mil/parse/program.h"

enum { ELEMENT_WORK = 64 };

typedef struct {
    an_buffer *out;
    bool verbose;       /* program(1.0), which spells a scalar as a tensor of rank 0 */
    const char *string; /* how the string type is spelled */
    an_bounds bounds;
    an_code code;
    an_error *error;
} printer;

/* Counts the work, and says whether to go on. */
static bool goes_on(printer *p, size_t work) {
    if (p->code == ANNEAL_OK) p->code = an_bounds_check(p->bounds, work, p->out->length, p->error);
    return p->code == ANNEAL_OK;
}

static void put(printer *p, const char *text) { an_buffer_add_text(p->out, text); }

static void put_string(printer *p, const char *text) {
    put(p, "\"");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at == '"' || *at == '\\') put(p, "\\");
        if (*at < ' ' || *at == 0x7F)
            an_buffer_printf(p->out, "\\%03o", *at);
        else
            an_buffer_add(p->out, at, 1);
    }
    put(p, "\"");
}

static void put_string_value(printer *p, const char *text) {
    an_buffer_printf(p->out, "%s(", p->string);
    put_string(p, text);
    put(p, ")");
}

static void put_type(printer *p, an_type type) {
    if (type.rank == 0 && p->verbose)
        an_buffer_printf(p->out, type.state ? "state<tensor<%s, []>>" : "tensor<%s, []>", an_dtype_name(type.dtype));
    else
        put(p, an_type_format(&type).text);
}

/* In hexadecimal, which is exact, and by hand, since printf's point follows the locale. */
static void put_float(printer *p, double number) {
    if (signbit(number) && !isnan(number)) put(p, "-");
    if (!isfinite(number)) {
        put(p, isnan(number) ? "nan" : "inf");
        return;
    }
    if (number == 0) {
        put(p, "0x0p+0");
        return;
    }
    int exponent, digits = 6;
    uint32_t fraction = (uint32_t)ldexp(frexp(fabs(number), &exponent), 25) & 0xFFFFFF;
    for (; digits && fraction % 16 == 0; digits--) fraction /= 16;
    an_buffer_printf(p->out, "0x1%s%.*" PRIx32 "p%+d", digits ? "." : "", digits, fraction, exponent - 1);
}

static void put_element(printer *p, an_dtype dtype, const uint8_t *bytes, size_t i) {
    double number = an_element_get(dtype, bytes, i);
    uint64_t wide;
    if (dtype == AN_UINT64) {
        memcpy(&wide, bytes + i * sizeof wide, sizeof wide);
        an_buffer_printf(p->out, "%" PRIu64, wide);
    } else if (an_dtype_is_float(dtype)) {
        put_float(p, number);
    } else if (dtype == AN_BOOL) {
        put(p, number ? "true" : "false");
    } else {
        an_buffer_printf(p->out, "%" PRId64, (int64_t)number);
    }
}

static void put_elements(printer *p, const an_type *type, int axis, const uint8_t *bytes, size_t *next) {
    if (axis == type->rank) {
        put_element(p, type->dtype, bytes, *next);
        *next += 1;
        return;
    }
    put(p, "[");
    /* A tensor with no elements is just "[]". */
    int64_t items = axis == 0 && an_type_elements(type, 0) == 0 ? 0 : type->dims[axis];
    for (int64_t i = 0; i < items && goes_on(p, ELEMENT_WORK); i++) {
        if (i) put(p, ", ");
        put_elements(p, type, axis + 1, bytes, next);
    }
    put(p, "]");
}

static void put_constant(printer *p, const an_value *value) {
    const an_data *data = &value->op->data;
    put_type(p, value->type);
    put(p, "(");
    if (data->blob.path) {
        put(p, "BLOBFILE(path = ");
        put_string_value(p, data->blob.path);
        an_buffer_printf(p->out, ", offset = %s(%" PRIu64 "))", p->verbose ? "tensor<uint64, []>" : "uint64",
                         data->blob.record);
    } else if (value->type.dtype == AN_STRING) {
        put_string(p, data->bytes);
    } else if (p->code == ANNEAL_OK) {
        void *bytes;
        p->code = an_value_load(value, p->bounds, &bytes, p->error);
        if (bytes) put_elements(p, &value->type, 0, bytes, &(size_t){0});
        free(bytes);
    }
    put(p, ")");
}

/* The ios16 constexpr operations spell their operands out among the attributes. */
static bool has_attribute_operands(const an_op *op) {
    bool old = op->kind == AN_OP_CONSTEXPR_AFFINE_DEQUANTIZE || op->kind == AN_OP_CONSTEXPR_CAST ||
               (an_op_is(op->kind, AN_CONSTEXPR) && an_op_arg(op, "shape"));
    if (!old) return false;
    for (size_t i = 0; i < op->arg_count; i++)
        if (!an_value_data(op->args[i].value)) return false;
    return true;
}

static void put_arguments(printer *p, const an_op *op, bool spelled_out) {
    for (size_t i = 0, end; i < op->arg_count; i = end) {
        const char *name = op->args[i].name;
        end = i + 1;
        while (end < op->arg_count && strcmp(op->args[end].name, name) == 0) end++;
        const an_param *param = an_op_param(op->kind, name);
        bool tuple = end > i + 1 || (param ? param->flags & AN_VARIADIC : strcmp(name, "loop_vars") == 0);
        an_buffer_printf(p->out, "%s%s = %s", i ? ", " : "", name, tuple ? "(" : "");
        for (size_t j = i; j < end; j++) {
            const an_value *value = op->args[j].value;
            if (j > i) put(p, ", ");
            if (spelled_out || (value->op && value->op->is_inline))
                put_constant(p, value);
            else
                put(p, value->name);
        }
        if (tuple) put(p, ")");
    }
}

static void put_declaration(printer *p, size_t index, const an_value *value) {
    if (index) put(p, ", ");
    put_type(p, value->type);
    an_buffer_printf(p->out, " %s", value->name);
}

static void put_inputs(printer *p, an_value *const *inputs, size_t count) {
    put(p, "(");
    for (size_t i = 0; i < count; i++) put_declaration(p, i, inputs[i]);
    put(p, ")");
}

static void put_attributes(printer *p, const an_op *op, bool with_operands) {
    if (!op->result_count) return;
    put(p, "[name = ");
    put_string_value(p, op->results->name);
    if (op->kind == AN_OP_CONST) {
        put(p, ", val = ");
        put_constant(p, op->results);
    }
    if (with_operands && op->arg_count) put(p, ", ");
    if (with_operands) put_arguments(p, op, true);
    put(p, "]");
}

static void put_body(printer *p, const an_op *ops, an_value *const *outputs, size_t output_count, int indent) {
    put(p, " {\n");
    for (const an_op *op = ops; op && goes_on(p, AN_OP_WORK); op = op->next) {
        if (op->is_inline) continue;
        an_buffer_printf(p->out, "%*s", indent + 4, "");
        for (size_t i = 0; i < op->result_count; i++) put_declaration(p, i, &op->results[i]);
        an_buffer_printf(p->out, "%s%s(", op->result_count ? " = " : "", an_op_name(op));
        bool in_attributes = has_attribute_operands(op);
        if (!in_attributes) put_arguments(p, op, false);
        put(p, ")");
        put_attributes(p, op, in_attributes);
        for (const an_block *block = op->blocks; block; block = block->next) {
            put(p, " ");
            put_inputs(p, block->inputs, block->input_count);
            put_body(p, block->ops, block->outputs, block->output_count, indent + 4);
        }
        put(p, ";\n");
    }
    an_buffer_printf(p->out, "%*s} -> (", indent, "");
    for (size_t i = 0; i < output_count; i++) an_buffer_printf(p->out, "%s%s", i ? ", " : "", outputs[i]->name);
    put(p, ")");
}

/* ---- Flexible shapes ---- */

/* A part is one of these, or the number of an enumerated shape. */
enum { USUAL = -2, RANGES = -1 };

static bool has_part(const an_flexible *sizes, ptrdiff_t part) {
    return sizes && (part == USUAL || (part == RANGES) == (sizes->choice_count == 0));
}

static bool any_has_part(const an_func *func, ptrdiff_t part) {
    if (!func->flexible) return false;
    for (size_t i = 0; i < func->input_count; i++)
        if (has_part(func->flexible[i], part)) return true;
    return false;
}

/* A dictionary of inputs: their usual shapes, their ranges, or the enumerated shapes of that number. */
static void put_shapes(printer *p, const an_func *func, ptrdiff_t part) {
    put(p, "{");
    for (size_t i = 0, shown = 0; i < func->input_count; i++) {
        const an_flexible *sizes = func->flexible[i];
        if (!has_part(sizes, part)) continue;
        an_buffer_printf(p->out, "%s{\"%s\", [", shown ? ", " : "", func->inputs[i]->name);
        shown++;
        for (int axis = 0; axis < func->inputs[i]->type.rank; axis++) {
            if (axis) put(p, ", ");
            if (part == RANGES)
                an_buffer_printf(p->out, "[%" PRId64 ", %" PRId64 "]", sizes->low[axis],
                                 sizes->high[axis] > INT32_MAX ? -1 : sizes->high[axis]);
            else
                an_buffer_printf(p->out, "%" PRId64, part == USUAL ? sizes->usual[axis] : sizes->choices[part][axis]);
        }
        put(p, "]}");
    }
    put(p, "}");
}

static void put_flexible(printer *p, const an_func *func) {
    if (!any_has_part(func, USUAL)) return;
    const char *s = p->string;
    size_t choices = 0;
    for (size_t i = 0; i < func->input_count; i++)
        if (func->flexible[i]) choices = an_max(choices, func->flexible[i]->choice_count);
    bool ranges = any_has_part(func, RANGES);
    an_buffer_printf(p->out, " [FlexibleShapeInformation = tuple<tuple<%s, dict<%s, tensor<int32, [?]>>>", s, s);
    if (choices) an_buffer_printf(p->out, ", tuple<%s, dict<%s, dict<%s, tensor<int32, [?]>>>>", s, s, s);
    if (ranges) an_buffer_printf(p->out, ", tuple<%s, dict<%s, list<tensor<int32, [2]>, ?>>>", s, s);
    put(p, ">(((\"DefaultShapes\", ");
    put_shapes(p, func, USUAL);
    for (size_t i = 0; i < choices; i++) {
        an_buffer_printf(p->out, "%s{\"%08zx\", ", i ? ", " : "), (\"EnumeratedShapes\", {", i);
        put_shapes(p, func, (ptrdiff_t)i);
        put(p, i + 1 < choices ? "}" : "}}");
    }
    if (ranges) put(p, "), (\"RangeDims\", ");
    if (ranges) put_shapes(p, func, RANGES);
    put(p, ")))]");
}

/* ---- The program ---- */

static void put_entry(printer *p, size_t index, const char *key, const char *value) {
    put(p, index ? ", {" : "{");
    put_string(p, key);
    put(p, ", ");
    put_string(p, value);
    put(p, "}");
}

static void put_build_info(printer *p, const an_program *program) {
    an_buffer_printf(p->out, "[buildInfo = dict<%s, %s>({", p->string, p->string);
    size_t shown = 0;
    for (size_t i = 0; i < program->build_info_count; i++) {
        const an_build_entry *entry = &program->build_info[i];
        if (strcmp(entry->key, AN_DEFAULT_FUNCTION) == 0) continue;
        put_entry(p, shown, entry->key, entry->value);
        shown++;
    }
    if (program->default_func && program->funcs->next) put_entry(p, shown, AN_DEFAULT_FUNCTION, program->default_func);
    put(p, "})]\n");
}

an_code an_mil_print(const an_program *program, an_buffer *out, an_error *error) {
    bool verbose = program->minor_version == 0;
    printer p = {.out = out,
                 .verbose = verbose,
                 .string = verbose ? "tensor<string, []>" : "string",
                 .bounds = program->bounds,
                 .error = error};
    an_buffer_printf(out, "program(1.%d)\n", program->minor_version);
    put_build_info(&p, program);
    put(&p, "{\n");
    for (const an_func *func = program->funcs; func; func = func->next) {
        an_buffer_printf(out, "    func %s<ios%d>", func->name, func->opset);
        put_inputs(&p, func->inputs, func->input_count);
        put_flexible(&p, func);
        put_body(&p, func->ops, func->outputs, func->output_count, 4);
        put(&p, ";\n");
    }
    put(&p, "}\n");
    return p.code == ANNEAL_OK && out->failed ? an_no_memory(error) : p.code;
}
