/* plan.c: lowers a function to instructions.
 *
 * A first sweep marks the operations that a later one will absorb; a second emits the rest. Every operation also has an
 * instruction of its own, so fusion is never a condition for running. */
#include "backend/cpu/step/plan.h"

#include <stdlib.h>
#include <string.h>

#include "backend/cpu/step/slots.h"

/* What is known of a value. */
typedef struct {
    size_t linear_uses; /* as the x of a linear */
    bool absorbed;
    unsigned extra_bits; /* beyond 4, for a matrix that int4 would harm most */
    an_slot *slot;
    an_matrix *matrix;
    const float *floats;
    an_slot *turns; /* of frequencies, made with `turns_scale` */
    float turns_scale;
} fact;

typedef struct {
    an_plan *plan;
    const an_func *func;
    anneal_weights weights;
    int64_t tokens, rows; /* the symbols T and R */
    size_t *uses;
    fact *facts;
    an_matrix **matrix_tail;
    an_error *error;
} planner;

static fact *about(const planner *p, const an_value *value) { return &p->facts[value->id]; }
static float number(const an_op *op, const char *name) {
    return *(const float *)an_value_literal(an_op_arg(op, name), AN_FP32);
}

/* The operation behind a value that nothing else reads. */
static const an_op *private_op(const planner *p, const an_value *value, an_op_kind kind) {
    return p->uses[value->id] == 1 ? an_value_from(value, kind) : NULL;
}

static const an_op *absorbed_op(const planner *p, const an_value *value, an_op_kind kind) {
    return about(p, value)->absorbed ? an_value_from(value, kind) : NULL;
}

static an_code need_matrix(planner *p, const an_value *value) {
    fact *known = about(p, value);
    if (known->matrix) return ANNEAL_OK;
    an_matrix *matrix = an_arena_alloc(&p->plan->arena, sizeof *matrix);
    if (!matrix) return an_no_memory(p->error);
    AN_TRY(an_matrix_describe(matrix, value, p->weights, AN_W_Q4 + known->extra_bits, p->error));
    known->matrix = *p->matrix_tail = matrix;
    p->matrix_tail = &matrix->next;
    return ANNEAL_OK;
}

static an_matrix *matrix_of(const planner *p, const an_op *linear) {
    return about(p, an_op_arg(linear, "weight"))->matrix;
}

/* A constant vector as fp32, padded to whole panels. */
static an_code need_floats(planner *p, const an_value *value, const float **out) {
    if (!value) return ANNEAL_OK;
    fact *known = about(p, value);
    if (!known->floats) {
        size_t count = (size_t)value->type.dims[0];
        float *floats = an_arena_alloc(&p->plan->arena, an_round_up(count, AN_PANEL) * sizeof *floats);
        if (!floats) return an_no_memory(p->error);
        AN_TRY(an_data_read(an_value_data(value), 0, floats, an_type_bytes(&value->type), p->error));
        /* Last first, since they widen in place. */
        for (size_t i = count; i-- > 0;) floats[i] = an_element(an_float_encoding(value->type.dtype), floats, i);
        known->floats = floats;
    }
    *out = known->floats;
    return ANNEAL_OK;
}

static void absorb_head_input(planner *p, const an_value *value) {
    const an_op *rope = private_op(p, value, AN_OP_ROPE);
    if (rope) {
        about(p, value)->absorbed = true;
        value = an_op_arg(rope, "x");
    }
    if (private_op(p, value, AN_OP_RMS_NORM)) about(p, value)->absorbed = true;
}

static void absorb_gate(planner *p, const an_op *op) {
    const an_op *gate = private_op(p, an_op_arg(op, "gate"), AN_OP_LINEAR),
                *up = private_op(p, an_op_arg(op, "up"), AN_OP_LINEAR);
    if (gate && up && an_op_arg(gate, "x") == an_op_arg(up, "x") &&
        an_matrix_same_input(matrix_of(p, gate), matrix_of(p, up)))
        about(p, gate->results)->absorbed = about(p, up->results)->absorbed = true;
}

static void absorb_addend(planner *p, const an_op *op) {
    const an_op *linear = private_op(p, an_op_arg(op, "y"), AN_OP_LINEAR);
    if (!linear) linear = private_op(p, an_op_arg(op, "x"), AN_OP_LINEAR);
    if (linear) about(p, linear->results)->absorbed = true;
}

static void absorb_norm(planner *p, const an_value *x) {
    if (an_value_from(x, AN_OP_RMS_NORM) && ++about(p, x)->linear_uses == p->uses[x->id]) about(p, x)->absorbed = true;
}

/* Attention's value projection is a small matrix, yet in 4 bits it causes a third of the layers' error. */
static void mark_delicate(planner *p, const an_op *attention) {
    const an_value *value = an_op_arg(attention, "value");
    if (an_value_from(value, AN_OP_RESHAPE)) value = an_op_arg(value->op, "x");
    if (an_value_from(value, AN_OP_LINEAR)) about(p, an_op_arg(value->op, "weight"))->extra_bits = 2;
}

static an_code survey(planner *p, const an_op *op) {
    switch (op->kind) {
    case AN_OP_GATHER:
        if (an_op_arg(op, "indices") != an_func_input(p->func, "tokens")) break;
        return need_matrix(p, an_op_arg(op, "x"));
    case AN_OP_LINEAR: absorb_norm(p, an_op_arg(op, "x")); return need_matrix(p, an_op_arg(op, "weight"));
    case AN_OP_ADD: absorb_addend(p, op); break;
    case AN_OP_SWIGLU: absorb_gate(p, op); break;
    case AN_OP_ATTENTION:
        absorb_head_input(p, an_op_arg(op, "query"));
        absorb_head_input(p, an_op_arg(op, "key"));
        break;
    default: break;
    }
    return ANNEAL_OK;
}

static an_code new_slot(planner *p, bool wanted, size_t width, an_slot **out) {
    *out = an_slot_new(p->plan, wanted, width);
    return *out ? ANNEAL_OK : an_no_memory(p->error);
}

static an_code result_slot(planner *p, const an_value *value, an_slot **out) {
    AN_TRY(new_slot(p, value->type.dims[0] == p->rows, (size_t)an_type_elements(&value->type, 1), out));
    about(p, value)->slot = *out;
    return ANNEAL_OK;
}

static an_code emit(planner *p, const an_instruction *instruction) {
    an_plan *plan = p->plan;
    if (!an_reserve(&plan->instructions, &plan->capacity, plan->count + 1, sizeof *instruction))
        return an_no_memory(p->error);
    plan->instructions[plan->count++] = *instruction;
    return ANNEAL_OK;
}

/* Every layer rotates alike, so they share one table. */
static an_code need_turns(planner *p, const an_op *rope, an_slot **out) {
    const an_value *frequencies = an_op_arg(rope, "frequencies");
    fact *known = about(p, frequencies);
    an_instruction table = {.action = AN_DO_TURNS, .scale = number(rope, "scale")};
    if (!known->turns || known->turns_scale != table.scale) {
        AN_TRY(need_floats(p, frequencies, &table.frequencies));
        AN_TRY(new_slot(p, false, 2 * (size_t)frequencies->type.dims[0], &table.out));
        AN_TRY(emit(p, &table));
        known->turns = table.out;
        known->turns_scale = table.scale;
    }
    *out = known->turns;
    return ANNEAL_OK;
}

/* The value as it will be read: through any absorbed rotation and norm, and through `own`, the operation being lowered.
 */
static an_code operand(planner *p, const an_value *value, const an_op *own, an_operand *out) {
    const an_op *op = value->op;
    if (op->kind == AN_OP_ROPE && (op == own || about(p, value)->absorbed)) {
        AN_TRY(need_turns(p, op, &out->turns));
        value = an_op_arg(op, "x");
        op = value->op;
    }
    if (op->kind == AN_OP_RMS_NORM && (op == own || about(p, value)->absorbed)) {
        out->norm =
            (an_norm){.epsilon = number(op, "epsilon"), .width = (size_t)value->type.dims[value->type.rank - 1]};
        AN_TRY(need_floats(p, an_op_arg(op, "gamma"), &out->norm.gamma));
        value = an_op_arg(op, "x");
    }
    out->slot = about(p, value)->slot;
    return ANNEAL_OK;
}

static an_code add_product(planner *p, const an_op *linear, an_instruction *to) {
    an_product *product = &to->products[to->product_count++];
    product->matrix = matrix_of(p, linear);
    AN_TRY(need_floats(p, an_op_arg(linear, "bias"), &product->bias));
    return operand(p, an_op_arg(linear, "x"), NULL, &to->x);
}

static bool can_join(const an_instruction *last, const an_instruction *next) {
    return last->action == AN_DO_MATMUL && !last->y.slot && last->product_count < AN_MAX_PRODUCTS &&
           last->x.slot == next->x.slot && last->x.norm.gamma == next->x.norm.gamma &&
           last->x.norm.epsilon == next->x.norm.epsilon &&
           an_matrix_same_input(last->products[0].matrix, next->products[0].matrix);
}

/* The bound grows with the length of the activations, of which the norm's largest gains make up much. So the scan copy
 * takes the gains, and is given the normed row without them. */
static an_code move_gains(planner *p, an_instruction *head) {
    an_matrix *matrix = head->products[0].matrix;
    head->y = head->x;
    if (!head->x.norm.gamma) return ANNEAL_OK;
    float *gains = an_arena_alloc(&p->plan->arena, 2 * matrix->scan->k * sizeof *gains);
    if (!gains) return an_no_memory(p->error);
    float *ones = gains + matrix->scan->k;
    for (size_t i = 0; i < matrix->inputs; i++) gains[i] = head->x.norm.gamma[i], ones[i] = 1;
    matrix->scan_gains = gains;
    head->y.norm.gamma = ones;
    return ANNEAL_OK;
}

static an_code lower_head(planner *p, an_instruction *head) {
    an_matrix *matrix = head->products[0].matrix;
    head->action = AN_DO_HEAD;
    if (!an_is_integer(matrix->format.encoding) && !head->products[0].bias) {
        matrix->scan = an_arena_alloc(&p->plan->arena, sizeof *matrix);
        if (!matrix->scan) return an_no_memory(p->error);
        an_matrix_describe_scan(matrix->scan, matrix);
        AN_TRY(move_gains(p, head));
    }
    return emit(p, head);
}

static an_code lower_linear(planner *p, const an_op *op) {
    an_instruction next = {.action = AN_DO_MATMUL};
    AN_TRY(add_product(p, op, &next));
    if (op->results == p->func->outputs[0]) return lower_head(p, &next);
    AN_TRY(result_slot(p, op->results, &next.products[0].out));
    an_instruction *last = &p->plan->instructions[p->plan->count - 1];
    if (!can_join(last, &next)) return emit(p, &next);
    last->products[last->product_count++] = next.products[0];
    return ANNEAL_OK;
}

static an_code lower_residual(planner *p, const an_op *op, const an_op *linear, const an_value *other) {
    an_instruction next = {.action = AN_DO_MATMUL, .y.slot = about(p, other)->slot};
    AN_TRY(add_product(p, linear, &next));
    AN_TRY(result_slot(p, op->results, &next.products[0].out));
    return emit(p, &next);
}

/* Reads up to three arguments as x, y and z, and writes the result. */
static an_code lower_plain(planner *p, const an_op *op, an_instruction next, size_t operands) {
    an_operand *to[] = {&next.x, &next.y, &next.z};
    for (size_t i = 0; i < operands; i++) {
        const an_value *value =
            next.action == AN_DO_READ ? op->results : an_op_arg(op, an_op_lookup(op->kind)->params[i].name);
        AN_TRY(operand(p, value, op, to[i]));
    }
    AN_TRY(result_slot(p, op->results, &next.out));
    return emit(p, &next);
}

static an_code lower_add(planner *p, const an_op *op) {
    const an_value *x = an_op_arg(op, "x"), *y = an_op_arg(op, "y");
    if (absorbed_op(p, y, AN_OP_LINEAR)) return lower_residual(p, op, y->op, x);
    if (absorbed_op(p, x, AN_OP_LINEAR)) return lower_residual(p, op, x->op, y);
    return lower_plain(p, op, (an_instruction){.action = AN_DO_ADD}, 2);
}

static an_code lower_swiglu(planner *p, const an_op *op) {
    const an_op *gate = absorbed_op(p, an_op_arg(op, "gate"), AN_OP_LINEAR);
    if (!gate) return lower_plain(p, op, (an_instruction){.action = AN_DO_SWIGLU}, 2);
    an_instruction next = {.action = AN_DO_GATED};
    AN_TRY(add_product(p, gate, &next));
    AN_TRY(add_product(p, an_op_arg(op, "up")->op, &next));
    return lower_plain(p, op, next, 0);
}

static an_code expect_all_tokens(const planner *p, const an_op *op, const char *name) {
    if (an_op_arg(op, name)->type.dims[0] == p->tokens) return ANNEAL_OK;
    return an_fail(p->error, ANNEAL_UNSUPPORTED, "%s: %s must have a row for every token", op->results->name, name);
}

static an_code lower_gather(planner *p, const an_op *op) {
    an_matrix *table = about(p, an_op_arg(op, "x"))->matrix;
    if (table) return lower_plain(p, op, (an_instruction){.action = AN_DO_EMBED, .products[0].matrix = table}, 0);
    AN_TRY(expect_all_tokens(p, op, "x"));
    return lower_plain(p, op, (an_instruction){.action = AN_DO_PICK}, 1);
}

static an_code lower_attention(planner *p, const an_op *op) {
    AN_TRY(expect_all_tokens(p, op, "query"));
    an_instruction next = {.action = AN_DO_ATTEND,
                           .scale = number(op, "scale"),
                           .heads = (size_t)op->results->type.dims[1],
                           .kv_heads = (size_t)an_op_arg(op, "key")->type.dims[1],
                           .head_size = (size_t)op->results->type.dims[2],
                           .page_offset = p->plan->page_bytes};
    p->plan->page_bytes += next.kv_heads * an_head_bytes(next.head_size);
    return lower_plain(p, op, next, 3);
}

static an_code lower(planner *p, const an_op *op) {
    if (about(p, op->results)->absorbed) return ANNEAL_OK;
    switch (op->kind) {
    case AN_OP_CAST: /* rows are held as fp32, whatever their type */
    case AN_OP_RESHAPE: about(p, op->results)->slot = about(p, an_op_arg(op, "x"))->slot; return ANNEAL_OK;
    case AN_OP_GATHER: return lower_gather(p, op);
    case AN_OP_LINEAR: return lower_linear(p, op);
    case AN_OP_ADD: return lower_add(p, op);
    case AN_OP_MUL: return lower_plain(p, op, (an_instruction){.action = AN_DO_MUL}, 2);
    case AN_OP_SILU: return lower_plain(p, op, (an_instruction){.action = AN_DO_SWIGLU}, 1);
    case AN_OP_SWIGLU: return lower_swiglu(p, op);
    case AN_OP_RMS_NORM:
    case AN_OP_ROPE: return lower_plain(p, op, (an_instruction){.action = AN_DO_READ}, 1);
    case AN_OP_ATTENTION: return lower_attention(p, op);
    default: return ANNEAL_OK; /* constants are read by those who use them */
    }
}

static int64_t index_symbol(const an_func *func, const char *name) {
    const an_value *input = an_func_input(func, name);
    return input && input->type.dtype == AN_INT32 && input->type.rank == 1 ? input->type.dims[0] : 0;
}

static an_code lower_func(planner *p) {
    const an_func *func = p->func;
    p->tokens = index_symbol(func, "tokens");
    p->rows = index_symbol(func, "rows");
    if (p->tokens >= 0 || p->rows >= 0 || p->tokens == p->rows || func->output_count != 1 ||
        !private_op(p, func->outputs[0], AN_OP_LINEAR) || func->outputs[0]->type.dims[0] != p->rows)
        return an_fail(p->error, ANNEAL_UNSUPPORTED,
                       "function %s: expected the inputs tokens and rows, and one output, a linear of those rows",
                       func->name);
    for (const an_op *op = func->ops; op; op = op->next)
        if (op->kind == AN_OP_ATTENTION) mark_delicate(p, op);
    /* The head's error goes straight into the logits. */
    about(p, an_op_arg(func->outputs[0]->op, "weight"))->extra_bits = 1;
    for (const an_op *op = func->ops; op; op = op->next) AN_TRY(survey(p, op));
    for (const an_op *op = func->ops; op; op = op->next) AN_TRY(lower(p, op));
    return ANNEAL_OK;
}

an_code an_plan_build(an_plan *plan, const an_func *func, const an_compile_options *options, an_error *error) {
    planner p = {
        .plan = plan, .func = func, .weights = options->weights, .matrix_tail = &plan->matrices, .error = error};
    p.uses = an_count_uses(func);
    p.facts = calloc(func->value_count + 1, sizeof *p.facts);
    an_code code = p.uses && p.facts ? lower_func(&p) : an_no_memory(error);
    free(p.uses);
    free(p.facts);
    return code == ANNEAL_OK ? an_slots_place(plan, options, error) : code;
}

void an_plan_free(an_plan *plan) {
    free(plan->instructions);
    an_arena_free(&plan->arena);
}
