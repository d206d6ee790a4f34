#include "backend/cpu/step/lower.h"

#include <stdlib.h>

#include "backend/cpu/step/fusion.h"
#include "backend/cpu/step/general.h"
#include "backend/cpu/step/precision.h"
#include "backend/cpu/step/slots.h"
#include "backend/cpu/step/supports.h"
#include "base/assert.h"
#include "ir/expand.h"
#include "ir/language.h"
#include "ir/partition.h"

/* What a value has become. */
typedef struct {
    an_slot *slot;
    const float *floats; /* of a constant vector */
    an_slot *rope_table; /* of frequencies, made with `rope_scale` */
    float rope_scale;
    bool written; /* of a cache */
} lowered;

typedef struct {
    an_plan *plan;
    const an_func *func;
    const an_compile_options *options;
    an_language_inputs inputs;
    const an_value *logits; /* may be NULL */
    an_cutter cutter;
    an_fusion fusion;
    an_matrix **matrices; /* by id */
    lowered *values;      /* by id */
    an_error *error;
} planner;

static lowered *about(const planner *p, const an_value *value) { return &p->values[value->id]; }
static bool is_absorbed(const planner *p, const an_value *value) { return p->fusion.absorbed[value->id]; }
static float number(const an_op *op, const char *name) { return (float)an_arg_number(op, name, 0); }

/* Zeroed, and lasting as long as the plan. */
static void *keep(const planner *p, size_t count, size_t size) {
    void *memory = an_arena_alloc(&p->plan->arena, count * size);
    if (!memory) (void)an_no_memory(p->error);
    return memory;
}

static an_code emit(const planner *p, const an_instruction *instruction) {
    an_plan *plan = p->plan;
    if (!an_reserve(&plan->instructions, &plan->capacity, plan->count + 1, sizeof *instruction))
        return an_no_memory(p->error);
    plan->instructions[plan->count++] = *instruction;
    return ANNEAL_OK;
}

/* ---- Operands ---- */

static an_code new_slot(const planner *p, bool output_rows, size_t width, an_slot **out) {
    *out = an_slot_new(p->plan, output_rows, width);
    return *out ? ANNEAL_OK : an_no_memory(p->error);
}

static an_code result_slot(const planner *p, const an_value *value, an_slot **out) {
    bool output_rows = value->type.dims[0] == p->inputs.rows->type.dims[0];
    AN_TRY(new_slot(p, output_rows, (size_t)an_type_elements(&value->type, 1), out));
    about(p, value)->slot = *out;
    return ANNEAL_OK;
}

/* Most instructions read the inputs straight from the step, so an input gets a slot only when one is asked for. */
static an_code slot_of(const planner *p, const an_value *value, an_slot **out) {
    if (!about(p, value)->slot) {
        AN_ASSERT(value == p->inputs.tokens || value == p->inputs.positions);
        an_instruction copy = {.action = value == p->inputs.tokens ? AN_DO_TOKENS : AN_DO_POSITIONS};
        AN_TRY(result_slot(p, value, &copy.out));
        AN_TRY(emit(p, &copy));
    }
    *out = about(p, value)->slot;
    return ANNEAL_OK;
}

/* A constant vector as fp32, padded to whole panels. `value` may be NULL. */
static an_code floats_of(const planner *p, const an_value *value, const float **out) {
    if (!value) return ANNEAL_OK;
    lowered *known = about(p, value);
    if (!known->floats) {
        size_t count = (size_t)value->type.dims[0];
        float *floats = keep(p, an_round_up(count, AN_PANEL), sizeof *floats);
        if (!floats) return ANNEAL_NO_MEMORY;
        AN_TRY(an_data_read(an_value_data(value), 0, floats, an_type_bytes(&value->type), p->error));
        /* Last first, since they widen in place. */
        for (size_t i = count; i-- > 0;)
            floats[i] = an_encoding_element(an_float_encoding(value->type.dtype), floats, i);
        known->floats = floats;
    }
    *out = known->floats;
    return ANNEAL_OK;
}

/* Layers that rotate alike share one table. */
static an_code rope_table_of(const planner *p, const an_op *rope, an_slot **out) {
    const an_value *frequencies = an_op_arg(rope, "frequencies");
    lowered *known = about(p, frequencies);
    an_instruction table = {.action = AN_DO_ROPE_TABLE, .scale = number(rope, "scale")};
    if (!known->rope_table || known->rope_scale != table.scale) {
        AN_TRY(floats_of(p, frequencies, &table.frequencies));
        AN_TRY(new_slot(p, false, 2 * (size_t)frequencies->type.dims[0], &table.out));
        AN_TRY(emit(p, &table));
        known->rope_table = table.out;
        known->rope_scale = table.scale;
    }
    *out = known->rope_table;
    return ANNEAL_OK;
}

/* The operation of that kind behind the value, if its reader computes it. `own` is the operation being lowered. */
static const an_op *read_through(const planner *p, const an_value *value, an_op_kind kind, const an_op *own) {
    const an_op *op = an_value_from(value, kind);
    return op && (op == own || is_absorbed(p, value)) ? op : NULL;
}

static an_code operand_of(const planner *p, const an_value *value, const an_op *own, an_operand *out) {
    const an_op *rope = read_through(p, value, AN_OP_ROPE, own);
    if (rope) {
        AN_TRY(rope_table_of(p, rope, &out->rope_table));
        value = an_op_arg(rope, "x");
    }
    const an_op *norm = read_through(p, value, AN_OP_RMS_NORM, own);
    if (norm) {
        out->norm.epsilon = number(norm, "epsilon");
        out->norm.width = (size_t)value->type.dims[value->type.rank - 1];
        AN_TRY(floats_of(p, an_op_arg(norm, "gamma"), &out->norm.gamma));
        value = an_op_arg(norm, "x");
    }
    return slot_of(p, value, &out->slot);
}

/* ---- Products ---- */

static an_code add_product(const planner *p, const an_op *linear, an_instruction *to) {
    AN_ASSERT(to->product_count < AN_MAX_PRODUCTS);
    an_product *product = &to->products[to->product_count++];
    product->matrix = p->matrices[an_op_arg(linear, "weight")->id];
    AN_TRY(floats_of(p, an_op_arg(linear, "bias"), &product->bias));
    return operand_of(p, an_op_arg(linear, "x"), NULL, &to->x);
}

static bool can_join(const an_instruction *last, const an_instruction *next) {
    return last->action == AN_DO_MATMUL && !last->y.slot && last->product_count < AN_MAX_PRODUCTS &&
           last->x.slot == next->x.slot && last->x.norm.gamma == next->x.norm.gamma &&
           last->x.norm.epsilon == next->x.norm.epsilon &&
           an_matrix_same_input(last->products[0].matrix, next->products[0].matrix);
}

/* The head's bound grows with the length of the activations, of which the norm's largest gains make up much. So the
 * coarse copy takes the gains, and is given the normed row without them. */
static an_code add_coarse_copy(const planner *p, an_instruction *head) {
    an_matrix *matrix = head->products[0].matrix;
    matrix->scan = keep(p, 1, sizeof *matrix);
    if (!matrix->scan) return ANNEAL_NO_MEMORY;
    an_matrix_describe_scan(matrix->scan, matrix);
    head->y = head->x;
    if (!head->x.norm.gamma) return ANNEAL_OK;
    float *gains = keep(p, matrix->scan->k, sizeof *gains);
    float *ones = keep(p, matrix->scan->k, sizeof *ones);
    if (!gains || !ones) return ANNEAL_NO_MEMORY;
    for (size_t i = 0; i < matrix->inputs; i++) {
        gains[i] = head->x.norm.gamma[i];
        ones[i] = 1;
    }
    matrix->scan_gains = gains;
    head->y.norm.gamma = ones;
    return ANNEAL_OK;
}

static an_code lower_head(const planner *p, an_instruction *head) {
    const an_product *product = &head->products[0];
    head->action = AN_DO_HEAD;
    if (!an_encoding_is_integer(product->matrix->format.encoding) && !product->bias) AN_TRY(add_coarse_copy(p, head));
    return emit(p, head);
}

static an_code lower_linear(const planner *p, const an_op *op) {
    an_instruction next = {.action = AN_DO_MATMUL};
    AN_TRY(add_product(p, op, &next));
    if (op->results == p->logits && p->fusion.uses[p->logits->id] == 1) return lower_head(p, &next);
    AN_TRY(result_slot(p, op->results, &next.products[0].out));
    an_instruction *last = &p->plan->instructions[p->plan->count - 1];
    if (!can_join(last, &next)) return emit(p, &next);
    last->products[last->product_count++] = next.products[0];
    return ANNEAL_OK;
}

static an_code lower_residual(const planner *p, const an_op *add, const an_residual *parts) {
    an_instruction next = {.action = AN_DO_MATMUL, .scale = parts->scale};
    AN_TRY(slot_of(p, parts->residual, &next.y.slot));
    AN_TRY(add_product(p, parts->linear, &next));
    AN_TRY(result_slot(p, add->results, &next.products[0].out));
    return emit(p, &next);
}

/* ---- The other instructions ---- */

/* Reads the operation's first few arguments as x, y and z, and writes its result. */
static an_code lower_plain(const planner *p, const an_op *op, an_instruction next, size_t operands) {
    an_operand *to[] = {&next.x, &next.y, &next.z};
    const an_param *params = an_op_lookup(op->kind)->params;
    for (size_t i = 0; i < operands; i++) AN_TRY(operand_of(p, an_op_arg(op, params[i].name), NULL, to[i]));
    AN_TRY(result_slot(p, op->results, &next.out));
    return emit(p, &next);
}

static an_code lower_read(const planner *p, const an_op *op) {
    an_instruction next = {.action = AN_DO_READ};
    AN_TRY(operand_of(p, op->results, op, &next.x));
    return lower_plain(p, op, next, 0);
}

static an_code lower_add(const planner *p, const an_op *op) {
    an_residual parts;
    if (an_fusion_finds_residual(&p->fusion, op, &parts)) return lower_residual(p, op, &parts);
    return lower_plain(p, op, (an_instruction){.action = AN_DO_ADD}, 2);
}

static an_code lower_swiglu(const planner *p, const an_op *op) {
    const an_value *gate = an_op_arg(op, "gate");
    if (!is_absorbed(p, gate)) return lower_plain(p, op, (an_instruction){.action = AN_DO_SWIGLU}, 2);
    an_instruction next = {.action = AN_DO_GATED};
    AN_TRY(add_product(p, gate->op, &next));
    AN_TRY(add_product(p, an_op_arg(op, "up")->op, &next));
    return lower_plain(p, op, next, 0);
}

static an_code expect_all_tokens(const planner *p, const an_op *op, const char *name) {
    if (an_op_arg(op, name)->type.dims[0] == p->inputs.tokens->type.dims[0]) return ANNEAL_OK;
    return an_fail(p->error, ANNEAL_UNSUPPORTED, "%s: %s must have a row for every token", op->results->name, name);
}

static an_code lower_gather(const planner *p, const an_op *op) {
    an_matrix *table = p->matrices[an_op_arg(op, "x")->id];
    if (table) return lower_plain(p, op, (an_instruction){.action = AN_DO_EMBED, .table = table}, 0);
    AN_TRY(expect_all_tokens(p, op, "x"));
    return lower_plain(p, op, (an_instruction){.action = AN_DO_PICK}, 1);
}

static an_code lower_attention(const planner *p, const an_op *op) {
    const an_value *cache = an_op_arg(op, "cache");
    AN_TRY(expect_all_tokens(p, op, "query"));
    AN_TRY(expect_all_tokens(p, op, "key"));
    /* What a token saw of earlier ones would then depend on where the steps were cut. */
    if (about(p, cache)->written)
        return an_fail(p->error, ANNEAL_UNSUPPORTED, "%s: the state %s is written twice", op->results->name,
                       cache->name);
    about(p, cache)->written = true;
    an_instruction next = {.action = AN_DO_ATTENTION,
                           .scale = number(op, "scale"),
                           .heads = (size_t)op->results->type.dims[1],
                           .kv_heads = (size_t)cache->type.dims[2],
                           .head_size = (size_t)cache->type.dims[3],
                           .page_offset = p->plan->page_bytes};
    p->plan->page_bytes += next.kv_heads * an_head_bytes(next.head_size);
    return lower_plain(p, op, next, 3);
}

static an_code lower_instruction(const planner *p, const an_op *op) {
    switch (op->kind) {
    case AN_OP_CAST: /* a slot holds any float as fp32 */
    case AN_OP_RESHAPE: return slot_of(p, an_op_arg(op, "x"), &about(p, op->results)->slot);
    case AN_OP_GATHER: return lower_gather(p, op);
    case AN_OP_LINEAR: return lower_linear(p, op);
    case AN_OP_ADD: return lower_add(p, op);
    case AN_OP_MUL: return lower_plain(p, op, (an_instruction){.action = AN_DO_MUL}, 2);
    case AN_OP_SILU: return lower_plain(p, op, (an_instruction){.action = AN_DO_SWIGLU}, 1);
    case AN_OP_SWIGLU: return lower_swiglu(p, op);
    case AN_OP_RMS_NORM:
    case AN_OP_ROPE: return lower_read(p, op);
    case AN_OP_ATTENTION: return lower_attention(p, op);
    default: return an_fail(p->error, ANNEAL_UNSUPPORTED, "the plan has no instruction for %s", an_op_name(op));
    }
}

/* ---- Operations with no instruction ---- */

static bool is_general(const planner *p, const an_op *op) {
    return !an_value_is_constant(op->results) && !is_absorbed(p, op->results) && !an_plan_has_instruction(op);
}

/* What follows the run of general operations that begins with `first`. They all have the same rows. */
static const an_op *end_of_general(const planner *p, const an_op *first) {
    const an_op *op = first;
    while (op && (an_value_is_constant(op->results) ||
                  (is_general(p, op) && op->results->type.dims[0] == first->results->type.dims[0])))
        op = op->next;
    return op;
}

static an_code name_ops(const planner *p, const an_op *first, const an_op *end, const char **out) {
    an_buffer names = {0};
    for (const an_op *op = first; op != end; op = op->next)
        if (!an_value_is_constant(op->results))
            an_buffer_printf(&names, "%s%s", op == first ? "" : " ", an_op_name(op));
    *out = names.failed ? NULL : an_arena_copy(&p->plan->arena, names.data, names.length);
    an_buffer_free(&names);
    return *out ? ANNEAL_OK : an_no_memory(p->error);
}

static an_code lower_piece(const planner *p, const an_piece_of_func *piece, const char *ops) {
    an_general general = {
        .input_count = piece->func->input_count, .output_count = piece->func->output_count, .ops = ops};
    general.inputs = keep(p, general.input_count + general.output_count, sizeof(an_slot *));
    if (!general.inputs) return ANNEAL_NO_MEMORY;
    general.outputs = general.inputs + general.input_count;
    for (size_t i = 0; i < general.input_count; i++) AN_TRY(slot_of(p, piece->inputs[i], &general.inputs[i]));
    for (size_t i = 0; i < general.output_count; i++) AN_TRY(result_slot(p, piece->outputs[i], &general.outputs[i]));
    AN_TRY(emit(p, &(an_instruction){.action = AN_DO_GENERAL, .general = general}));
    an_instruction *added = &p->plan->instructions[p->plan->count - 1];
    return an_row_function_new(piece->func, p->options, &added->general.function, p->error);
}

static an_code lower_general(planner *p, const an_op *first, const an_op *end) {
    const char *ops;
    AN_TRY(name_ops(p, first, end, &ops));
    an_program *program = an_program_new();
    if (!program) return an_no_memory(p->error);
    an_piece_of_func piece;
    an_code code = an_cut_row(&p->cutter, first, end, program, &piece, p->error);
    if (code == ANNEAL_OK) code = lower_piece(p, &piece, ops);
    an_program_free(program);
    return code;
}

/* ---- The function ---- */

static an_code lower_ops(planner *p) {
    for (const an_op *op = p->func->ops, *next; op; op = next) {
        next = op->next;
        if (is_general(p, op)) {
            next = end_of_general(p, op);
            AN_TRY(lower_general(p, op, next));
        } else if (!an_value_is_constant(op->results) && !is_absorbed(p, op->results)) {
            AN_TRY(lower_instruction(p, op));
        }
    }
    return ANNEAL_OK;
}

static an_code list_outputs(const planner *p) {
    an_plan *plan = p->plan;
    plan->outputs = keep(p, p->func->output_count, sizeof *plan->outputs);
    if (!plan->outputs) return ANNEAL_NO_MEMORY;
    for (size_t i = 0; i < p->func->output_count; i++) {
        const an_value *value = p->func->outputs[i];
        if (value == p->logits) {
            plan->logits = about(p, value)->slot;
            continue;
        }
        const char *name = an_arena_copy(&plan->arena, value->name, strlen(value->name));
        if (!name) return an_no_memory(p->error);
        plan->outputs[plan->output_count++] = (an_plan_output){name, about(p, value)->slot};
    }
    return ANNEAL_OK;
}

static an_code lower_func(planner *p) {
    if (!p->values || !p->matrices || !p->fusion.absorbed) return an_no_memory(p->error);
    AN_TRY(an_cutter_init(&p->cutter, p->func, p->error));
    p->fusion.uses = p->cutter.uses;
    p->fusion.matrices = p->matrices;
    AN_TRY(an_plan_describe_matrices(p->plan, p->func, p->options->weights, p->matrices, p->error));
    AN_TRY(an_fusion_choose(&p->fusion, p->func, p->error));
    AN_TRY(lower_ops(p));
    AN_TRY(list_outputs(p));
    return an_slots_place(p->plan, p->options, p->error);
}

an_code an_plan_build(an_plan *plan, const an_func *func, const an_compile_options *options, an_error *error) {
    size_t count = func->value_count + 1;
    planner p = {.plan = plan,
                 .func = func,
                 .options = options,
                 .inputs = an_language_inputs_of(func),
                 .logits = an_language_output_of(func, AN_LOGITS),
                 .fusion.absorbed = calloc(count, sizeof(bool)),
                 .matrices = calloc(count, sizeof(an_matrix *)),
                 .values = calloc(count, sizeof(lowered)),
                 .error = error};
    an_code code = lower_func(&p);
    an_cutter_free(&p.cutter);
    free(p.fusion.absorbed);
    free(p.matrices);
    free(p.values);
    return code;
}

void an_plan_free(an_plan *plan) {
    for (size_t i = 0; i < plan->count; i++) an_row_function_free(plan->instructions[i].general.function);
    free(plan->instructions);
    an_arena_free(&plan->arena);
}
