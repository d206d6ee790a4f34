#include "ir/pass_merge.h"

#include <stdlib.h>
#include <string.h>

#include "base/watch.h"

static size_t literal_size(const an_op *op) {
    const an_type *type = &op->results[0].type;
    return type->dtype == AN_STRING ? strlen(op->data.bytes) : an_type_bytes(type);
}

/* Longer constants are weights, and not worth comparing. */
static bool mergeable(const an_op *op) {
    if (op->kind == AN_OP_CONST) return op->data.bytes && literal_size(op) <= AN_LITERAL_BYTES;
    return op->kind != AN_OP_OTHER && !an_op_is(op->kind, AN_READS_STATE | AN_WRITES_STATE);
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 29;
}

/* Arguments are named, so their order means nothing, except among the values of a variadic one. This gives argument
 * i's position among those, from that of the argument before it. */
static size_t rank_among(const an_op *op, size_t i, size_t previous) {
    return i && strcmp(op->args[i].name, op->args[i - 1].name) == 0 ? previous + 1 : 0;
}

static uint64_t hash_op(const an_op *op) {
    uint64_t hash = op->kind;
    for (size_t i = 0, rank = 0; i < op->arg_count; i++) {
        rank = rank_among(op, i, rank);
        hash += mix(mix(rank, (uint64_t)op->args[i].name[0]), op->args[i].value->id);
    }
    const an_type *type = &op->results[0].type;
    for (int i = 0; i < type->rank; i++) hash = mix(hash, (uint64_t)type->dims[i]);
    size_t size = op->kind == AN_OP_CONST ? literal_size(op) : 0;
    for (size_t i = 0; i < size; i++) hash = mix(hash, ((const uint8_t *)op->data.bytes)[i]);
    return hash;
}

/* The number of arguments if there is none of that name. */
static size_t first_named(const an_op *op, const char *name) {
    size_t i = 0;
    while (i < op->arg_count && strcmp(op->args[i].name, name) != 0) i++;
    return i;
}

static bool same_arguments(const an_op *a, const an_op *b) {
    size_t j = 0;
    for (size_t i = 0; i < a->arg_count; i++) {
        bool continues = rank_among(a, i, 0) > 0;
        j = continues ? j + 1 : first_named(b, a->args[i].name);
        if (j >= b->arg_count || b->args[j].value != a->args[i].value || strcmp(b->args[j].name, a->args[i].name) != 0)
            return false;
    }
    return true;
}

static bool same_op(const an_op *a, const an_op *b) {
    if (a->kind != b->kind || a->arg_count != b->arg_count || a->result_count != b->result_count) return false;
    for (size_t i = 0; i < a->result_count; i++)
        if (!an_type_equal(&a->results[i].type, &b->results[i].type)) return false;
    if (a->kind != AN_OP_CONST) return same_arguments(a, b);
    return literal_size(a) == literal_size(b) && memcmp(a->data.bytes, b->data.bytes, literal_size(a)) == 0;
}

static an_op *first_like(an_op **table, size_t slots, an_op *op) {
    size_t slot = hash_op(op) % slots;
    while (table[slot] && !same_op(table[slot], op)) slot = (slot + 1) % slots;
    if (!table[slot]) table[slot] = op;
    return table[slot];
}

static bool changes_nothing(const an_op *op) {
    if (op->kind != AN_OP_CAST && op->kind != AN_OP_RESHAPE && op->kind != AN_OP_IDENTITY) return false;
    const an_value *x = an_op_arg(op, "x");
    if (op->kind == AN_OP_RESHAPE) {
        for (int i = 0; i < x->type.rank; i++)
            if (x->type.dims[i] == AN_UNKNOWN) return false;
    }
    return an_type_equal(&op->results[0].type, &x->type);
}

/* Outputs are left alone: their names are part of the function's interface. */
static void merge(an_func *func, an_value **replacement, an_op **table, size_t slots) {
    for (an_op *op = func->ops; op; op = op->next) {
        if (an_pass_stops(func)) return;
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
    return an_watch_result(func->program->bounds.watch, code, error);
}
