#include <stdlib.h>
#include <string.h>

#include "ir/passes.h"

/* Longer constants are weights, and not worth comparing. */
enum { LONGEST_LITERAL = 4096 };

static size_t literal_size(const an_op *op) {
    const an_type *type = &op->results[0].type;
    return type->dtype == AN_STRING ? strlen(op->data.bytes) : an_type_bytes(type);
}

static bool mergeable(const an_op *op) {
    if (op->kind == AN_OP_CONST) return op->data.bytes && literal_size(op) <= LONGEST_LITERAL;
    return !an_op_lookup(op->kind)->writes_state;
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 29;
}

static uint64_t hash_op(const an_op *op) {
    uint64_t hash = op->kind;
    /* A sum, because arguments are named and their order means nothing. */
    for (size_t i = 0; i < op->arg_count; i++) hash += mix(1, op->args[i].value->id);
    size_t size = op->kind == AN_OP_CONST ? literal_size(op) : 0;
    for (size_t i = 0; i < size; i++) hash = mix(hash, ((const uint8_t *)op->data.bytes)[i]);
    return hash;
}

static bool same_op(const an_op *a, const an_op *b) {
    if (a->kind != b->kind || a->arg_count != b->arg_count) return false;
    if (a->kind == AN_OP_CONST)
        return an_type_equal(&a->results[0].type, &b->results[0].type) && literal_size(a) == literal_size(b) &&
               memcmp(a->data.bytes, b->data.bytes, literal_size(a)) == 0;
    for (size_t i = 0; i < a->arg_count; i++)
        if (an_op_arg(b, a->args[i].name) != a->args[i].value) return false;
    return true;
}

static an_op *first_like(an_op **table, size_t slots, an_op *op) {
    size_t slot = hash_op(op) % slots;
    while (table[slot] && !same_op(table[slot], op)) slot = (slot + 1) % slots;
    if (!table[slot]) table[slot] = op;
    return table[slot];
}

static bool changes_nothing(const an_op *op) {
    return (op->kind == AN_OP_CAST || op->kind == AN_OP_RESHAPE) &&
           an_type_equal(&op->results[0].type, &an_op_arg(op, "x")->type);
}

/* Outputs are left alone: their names are part of the function's interface. */
static void merge(an_func *func, an_value **replacement, an_op **table, size_t slots) {
    for (an_op *op = func->ops; op; op = op->next) {
        for (an_arg *arg = op->args; arg < op->args + op->arg_count; arg++)
            if (replacement[arg->value->id]) arg->value = replacement[arg->value->id];
        if (changes_nothing(op)) {
            replacement[op->results[0].id] = an_op_arg(op, "x");
        } else if (mergeable(op)) {
            an_op *first = first_like(table, slots, op);
            for (size_t i = 0; i < op->result_count; i++) replacement[op->results[i].id] = &first->results[i];
        }
    }
}

an_code an_pass_merge(an_func *func, an_error *error) {
    size_t slots = 2 * func->value_count + 1;
    an_value **replacement = calloc(slots, sizeof(an_value *));
    an_op **table = calloc(slots, sizeof(an_op *));
    an_code code = replacement && table ? ANNEAL_OK : an_no_memory(error);
    if (code == ANNEAL_OK) merge(func, replacement, table, slots);
    free(replacement);
    free(table);
    return code;
}
