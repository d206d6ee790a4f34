#include "ir/partition.h"

#include <stdlib.h>

#include "base/assert.h"
#include "ir/builder.h"
#include "ir/expand.h"
#include "ir/rows.h"

/* What a value of the whole is to the piece numbered `piece`. */
struct an_cut_value {
    size_t piece;
    an_value *twin;
    size_t inner_uses;
};

typedef struct {
    an_cutter *cutter;
    an_builder b;
    an_piece_of_func *out;
} cut;

an_code an_cutter_init(an_cutter *cutter, const an_func *func, an_error *error) {
    *cutter = (an_cutter){
        .func = func, .uses = an_count_uses(func), .values = calloc(func->value_count + 1, sizeof *cutter->values)};
    return cutter->uses && cutter->values ? ANNEAL_OK : an_no_memory(error);
}

void an_cutter_free(an_cutter *cutter) {
    free(cutter->uses);
    free(cutter->values);
}

static struct an_cut_value *about(const cut *c, const an_value *value) {
    struct an_cut_value *known = &c->cutter->values[value->id];
    if (known->piece != c->cutter->piece_count) *known = (struct an_cut_value){.piece = c->cutter->piece_count};
    return known;
}

static an_dtype port_dtype(const an_value *value) { return an_dtype_is_float(value->type.dtype) ? AN_FP32 : AN_INT32; }

static an_value *add_input(cut *c, const an_value *value) {
    AN_ASSERT(an_type_has_rows(&value->type));
    an_type type = value->type;
    type.dtype = port_dtype(value);
    type.dims[0] = 1;
    c->out->inputs[c->b.func->input_count] = value;
    return an_cast(&c->b, an_input(&c->b, value->name, type), value->type.dtype);
}

static void copy_op(cut *c, const an_op *op);

static an_value *twin_of(cut *c, const an_value *value) {
    struct an_cut_value *known = about(c, value);
    if (known->twin || an_builder_failed(&c->b)) return known->twin;
    if (an_value_data(value))
        known->twin = an_const(&c->b, value->name, value->type, *an_value_data(value));
    else if (an_value_is_constant(value))
        copy_op(c, value->op);
    else
        known->twin = add_input(c, value);
    return known->twin;
}

static void copy_op(cut *c, const an_op *op) {
    an_arg *args = an_builder_alloc(&c->b, op->arg_count * sizeof *args);
    if (!args) return;
    for (size_t i = 0; i < op->arg_count; i++) {
        args[i] = (an_arg){op->args[i].name, twin_of(c, op->args[i].value)};
        about(c, op->args[i].value)->inner_uses++;
    }
    an_value *results = an_emit(&c->b, op->kind, args, op->arg_count);
    if (!results) return;
    for (size_t i = 0; i < op->result_count; i++) {
        results[i].name = op->results[i].name;
        about(c, &op->results[i])->twin = &results[i];
    }
}

/* The results that anything outside the piece reads. Gives their number. */
static size_t list_outputs(cut *c, const an_op *first, const an_op *end, an_value **twins) {
    size_t count = 0;
    for (const an_op *op = first; op != end; op = op->next)
        for (const an_value *value = op->results; value < op->results + op->result_count; value++) {
            const struct an_cut_value *known = about(c, value);
            if (an_value_is_constant(value) || known->inner_uses == c->cutter->uses[value->id]) continue;
            c->out->outputs[count] = value;
            twins[count] = an_cast(&c->b, known->twin, port_dtype(value));
            count++;
        }
    return count;
}

an_code an_cut_row(an_cutter *cutter, const an_op *first, const an_op *end, an_program *into, an_piece_of_func *out,
                   an_error *error) {
    cut c = {.cutter = cutter, .out = out};
    cutter->piece_count++;
    size_t most_ports = 0;
    for (const an_op *op = first; op != end; op = op->next) most_ports += op->arg_count + op->result_count;
    an_builder_start(&c.b, into, "row");
    out->func = c.b.func;
    out->inputs = an_builder_alloc(&c.b, most_ports * sizeof(an_value *));
    out->outputs = an_builder_alloc(&c.b, most_ports * sizeof(an_value *));
    an_value **twins = an_builder_alloc(&c.b, most_ports * sizeof(an_value *));
    if (!twins) return an_builder_finish(&c.b, NULL, 0, error);
    out->func->opset = cutter->func->opset;
    for (const an_op *op = first; op != end; op = op->next)
        if (!an_value_is_constant(op->results)) copy_op(&c, op);
    return an_builder_finish(&c.b, twins, list_outputs(&c, first, end, twins), error);
}
