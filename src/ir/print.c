#include <string.h>

#include "ir/ir.h"

enum { MOST_SHOWN = 8 };

static void print_float(an_buffer *out, float number) {
    size_t start = out->length;
    an_buffer_printf(out, "%g", number);
    char *comma = out->failed ? NULL : strchr(out->data + start, ',');
    if (comma) *comma = '.'; /* whatever the locale */
}

/* Short literals are shown, and weights only named. */
static void print_constant(an_buffer *out, const an_value *value) {
    const char *text = an_value_literal(value, AN_STRING);
    const float *floats = an_value_literal(value, AN_FP32);
    const int32_t *integers = an_value_literal(value, AN_INT32);
    int64_t count = an_type_elements(&value->type, 0);
    if (text) an_buffer_printf(out, "\"%s\"", text);
    if (text || count > MOST_SHOWN || (!floats && !integers)) return;
    for (int64_t i = 0; i < count; i++) {
        if (i) an_buffer_add_text(out, ", ");
        if (floats) print_float(out, floats[i]);
        if (integers) an_buffer_printf(out, "%d", integers[i]);
    }
}

static void print_declaration(an_buffer *out, size_t index, const an_value *value) {
    an_buffer_printf(out, "%s%s %s", index ? ", " : "", an_type_format(&value->type).text, value->name);
}

static void print_op(an_buffer *out, const an_op *op) {
    an_buffer_add_text(out, "    ");
    for (size_t i = 0; i < op->result_count; i++) print_declaration(out, i, &op->results[i]);
    an_buffer_printf(out, "%s%s(", op->result_count ? " = " : "", an_op_lookup(op->kind)->name);
    if (op->kind == AN_OP_CONST) print_constant(out, op->results);
    for (size_t i = 0; i < op->arg_count; i++)
        an_buffer_printf(out, "%s%s = %s", i ? ", " : "", op->args[i].name, op->args[i].value->name);
    an_buffer_add_text(out, ");\n");
}

void an_print(const an_func *func, an_buffer *out) {
    an_buffer_printf(out, "func %s(", func->name);
    for (size_t i = 0; i < func->input_count; i++) print_declaration(out, i, func->inputs[i]);
    an_buffer_add_text(out, ") {\n");
    for (const an_op *op = func->ops; op; op = op->next) print_op(out, op);
    an_buffer_add_text(out, "} -> (");
    for (size_t i = 0; i < func->output_count; i++)
        an_buffer_printf(out, "%s%s", i ? ", " : "", func->outputs[i]->name);
    an_buffer_add_text(out, ");\n");
}
