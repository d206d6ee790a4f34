#include "cli/mil/dot.h"

#include "ir/expand.h"

static void draw_edge(const an_func *func, const an_value *value, const char *to, size_t id, an_buffer *out) {
    size_t from = value->op ? value->op->results->id : value->id;
    an_buffer_printf(out, "    \"%s.n%zu\" -> \"%s.%s%zu\" [label=\" %s\"];\n", func->name, from, func->name, to, id,
                     an_type_format(&value->type).text);
}

static void draw_op(const an_func *func, const an_op *op, size_t index, an_lint_target target, an_buffer *out) {
    const char *kind = op->result_count ? "n" : "effect";
    size_t id = op->result_count ? op->results->id : index;
    an_buffer_printf(out, "    \"%s.%s%zu\" [label=\"%s\\n%s\", fillcolor=%s];\n", func->name, kind, id, an_op_name(op),
                     op->result_count ? op->results->name : "",
                     an_lint_ane_takes(func, op, target, NULL) ? "palegreen" : "mistyrose");
    for (size_t i = 0; i < op->arg_count; i++)
        if (!an_value_is_constant(op->args[i].value)) draw_edge(func, op->args[i].value, kind, id, out);
}

void an_dot_draw(const an_func *func, an_lint_target target, an_buffer *out) {
    an_buffer_printf(out, "  subgraph \"cluster_%s\" {\n    label=\"%s\";\n", func->name, func->name);
    for (size_t i = 0; i < func->input_count; i++)
        an_buffer_printf(out, "    \"%s.n%zu\" [label=\"%s\", shape=%s];\n", func->name, func->inputs[i]->id,
                         func->inputs[i]->name, func->inputs[i]->type.state ? "cylinder" : "ellipse");
    size_t index = 0;
    for (const an_op *op = func->ops; op; op = op->next) {
        if (op->kind == AN_OP_CONST || an_op_is(op->kind, AN_CONSTEXPR)) continue;
        draw_op(func, op, index, target, out);
        index++;
    }
    for (size_t i = 0; i < func->output_count; i++) {
        an_buffer_printf(out, "    \"%s.out%zu\" [label=\"%s\", shape=ellipse];\n", func->name, i,
                         func->outputs[i]->name);
        if (!an_value_is_constant(func->outputs[i])) draw_edge(func, func->outputs[i], "out", i, out);
    }
    an_buffer_add_text(out, "  }\n");
}
