#include "ir/expand.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/watch.h"
#include "ir/geometry.h"

/* Converters chain two compressions at most. The limit keeps a long chain from costing more than its length. */
enum { DEEPEST = 3, MOST_OPERANDS = 4, READ_BYTES = 1 << 20 };

typedef struct {
    an_bounds bounds;
    an_pace pace;
    uint64_t held; /* bytes of the operands that have been loaded */
    an_error *error;
} expander;

typedef struct {
    an_type type;
    void *bytes; /* NULL if the argument is absent */
} operand;

static double get(const operand *from, size_t i) {
    return from->bytes ? an_element_get(from->type.dtype, from->bytes, i) : 0;
}

/* Walks a tensor in row-major order, and says which entry of a blockwise table serves each position. */
typedef struct {
    int rank;
    int64_t dims[AN_MAX_RANK], block[AN_MAX_RANK], stride[AN_MAX_RANK], at[AN_MAX_RANK], within[AN_MAX_RANK];
    size_t entry;
} blocks;

static blocks blocks_of(const an_type *whole, const int64_t *groups) {
    blocks walk = {.rank = whole->rank};
    int64_t stride = 1;
    for (int i = whole->rank - 1; i >= 0; i--) {
        walk.dims[i] = whole->dims[i];
        walk.block[i] = groups[i] ? whole->dims[i] / groups[i] : 0;
        walk.stride[i] = stride;
        stride *= groups[i];
    }
    return walk;
}

static void advance(blocks *walk) {
    for (int i = walk->rank - 1; i >= 0; i--) {
        walk->within[i]++;
        if (walk->within[i] == walk->block[i]) {
            walk->within[i] = 0;
            walk->entry += (size_t)walk->stride[i];
        }
        walk->at[i]++;
        if (walk->at[i] < walk->dims[i]) return;
        walk->at[i] = 0;
        walk->entry -= (size_t)(walk->stride[i] * (walk->dims[i] / walk->block[i]));
    }
}

static size_t elements(const an_type *type) { return (size_t)an_type_elements(type, 0); }

static an_code check_mask(const expander *e, const operand *mask, size_t positions, const operand *data) {
    size_t set = 0;
    for (size_t i = 0; i < positions && !an_stops_at(e->pace, i); i++)
        set += ((const uint8_t *)mask->bytes)[i / 8] >> i % 8 & 1;
    AN_TRY(an_watch_result(e->pace.watch, ANNEAL_OK, e->error));
    if (set == elements(&data->type)) return ANNEAL_OK;
    return an_fail(e->error, ANNEAL_INVALID, "its mask has %zu bits set, but it has %zu elements that are not zero",
                   set, elements(&data->type));
}

/* scale * (data - offset). With a mask, only the positions that it sets have elements. */
static void shift_scale(an_pace pace, const an_value *value, const operand *mask, const operand *data,
                        const operand *scale, const operand *offset, const int64_t *groups, void *to) {
    const an_type *whole = mask ? &mask->type : &data->type;
    blocks walk = blocks_of(whole, groups);
    bool one_scale = elements(&scale->type) == 1, one_offset = elements(&offset->type) == 1;
    size_t count = elements(whole), next = 0;
    for (size_t i = 0; i < count && !an_stops_at(pace, i); i++, advance(&walk)) {
        if (mask && !get(mask, i)) continue;
        double shifted = get(data, next) - get(offset, one_offset ? 0 : walk.entry);
        an_element_set(value->type.dtype, to, next, get(scale, one_scale ? 0 : walk.entry) * shifted);
        next++;
    }
}

static void affine(an_pace pace, const an_value *value, const operand *in, void *to) {
    int64_t groups[AN_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    int axis;
    if (an_axis_of(value->op, "axis", 0, value->type.rank, &axis, NULL) == ANNEAL_OK)
        groups[axis] = value->type.dims[axis];
    shift_scale(pace, value, NULL, &in[0], &in[2], &in[1], groups, to);
}

/* scale * data + bias */
static void scale_bias(an_pace pace, const an_value *value, const operand *in, void *to) {
    blocks walk = blocks_of(&in[0].type, in[1].type.dims);
    for (size_t i = 0, count = elements(&value->type); i < count && !an_stops_at(pace, i); i++, advance(&walk))
        an_element_set(value->type.dtype, to, i, get(&in[1], walk.entry) * get(&in[0], i) + get(&in[2], walk.entry));
}

/* How a tensor of indices grows when each stands for a vector: the elements that follow the vector's axis. */
static size_t vector_stride(const an_op *op, const an_type *indices) {
    int axis;
    if (an_axis_of(op, "vector_axis", 0, indices->rank, &axis, NULL) != ANNEAL_OK) return 1;
    return (size_t)an_type_elements(indices, axis + 1);
}

/* Writes a table's entries, or with `bits_only` a 1 for each. With a mask, positions that it clears give nothing (or a
 * 0), and the indices list the others. Each run of `inner` indices is read once for each element of the vectors. */
static void look_up(an_pace pace, const an_value *value, const operand *mask, const operand *indices,
                    const operand *lut, bool bits_only, void *to) {
    const an_type *whole = mask ? &mask->type : &indices->type;
    size_t entries = (size_t)lut->type.dims[whole->rank], width = (size_t)lut->type.dims[whole->rank + 1];
    size_t count = elements(whole), inner = width == 1 ? count : vector_stride(value->op, whole);
    size_t written = 0, next = 0, visited = 0;
    blocks walk = blocks_of(whole, lut->type.dims);
    for (size_t start = 0; start < count; start += inner) {
        blocks first = walk;
        size_t first_index = next;
        for (size_t v = 0; v < width; v++) {
            walk = first;
            next = first_index;
            for (size_t i = start; i < start + inner; i++, advance(&walk)) {
                if (an_stops_at(pace, visited)) return;
                visited++;
                bool set = !mask || get(mask, i);
                double number = 0;
                if (set) {
                    number = get(lut, (walk.entry * entries + (size_t)get(indices, next)) * width + v);
                    next++;
                }
                if (!set && !bits_only) continue;
                an_element_set(value->type.dtype, to, written, bits_only ? set : number);
                written++;
            }
        }
    }
}

/* The ios16 form is the ios18 form with one table, and its indices spelled as bytes. */
static void lut_to_dense(an_pace pace, const an_value *value, operand *in, void *to) {
    if (an_op_arg(value->op, "shape")) {
        int64_t entries = in[1].type.dims[0];
        in[0].type = AN_TENSOR(an_dtype_of_codes(entries), (int64_t)elements(&value->type));
        in[1].type = AN_TENSOR(in[1].type.dtype, 1, entries, 1);
    }
    look_up(pace, value, NULL, &in[0], &in[1], false, to);
}

static an_code sparse_to_dense(const expander *e, const an_value *value, operand *in, void *to) {
    size_t count = elements(&value->type);
    AN_TRY(check_mask(e, &in[1], count, &in[0]));
    in[1].type.dtype = AN_UINT1;
    size_t next = 0;
    for (size_t i = 0; i < count && !an_stops_at(e->pace, i); i++) {
        bool set = get(&in[1], i);
        an_element_set(value->type.dtype, to, i, set ? get(&in[0], next) : 0);
        if (set) next++;
    }
    return ANNEAL_OK;
}

/* `in` has the operands in the order in which ops.c lists them. */
static an_code decompress(const expander *e, const an_value *value, operand *in, void *to) {
    bool is_mask = value == value->op->results;
    if (!in->bytes) return an_fail(e->error, ANNEAL_INVALID, "it has no data");
    if (value->op->result_count == 2) AN_TRY(check_mask(e, &in[0], elements(&in[0].type), &in[1]));
    switch (value->op->kind) {
    case AN_OP_CONSTEXPR_AFFINE_DEQUANTIZE: affine(e->pace, value, in, to); break;
    case AN_OP_CONSTEXPR_BLOCKWISE_SHIFT_SCALE:
        shift_scale(e->pace, value, NULL, &in[0], &in[1], &in[2], in[1].type.dims, to);
        break;
    case AN_OP_CONSTEXPR_LUT_TO_DENSE: lut_to_dense(e->pace, value, in, to); break;
    case AN_OP_CONSTEXPR_LUT_TO_SPARSE: look_up(e->pace, value, &in[0], &in[1], &in[2], is_mask, to); break;
    case AN_OP_CONSTEXPR_SPARSE_TO_DENSE: return sparse_to_dense(e, value, in, to);
    case AN_OP_CONSTEXPR_SPARSE_BLOCKWISE_SHIFT_SCALE:
        if (is_mask)
            an_copy_bytes(e->pace, to, in[0].bytes, an_type_bytes(&value->type));
        else
            shift_scale(e->pace, value, &in[0], &in[1], &in[2], &in[3], in[2].type.dims, to);
        break;
    case AN_OP_CONSTEXPR_CAST:
        for (size_t i = 0, count = elements(&value->type); i < count && !an_stops_at(e->pace, i); i++)
            an_element_set(value->type.dtype, to, i, get(&in[0], i));
        break;
    case AN_OP_SCALE_BIAS: scale_bias(e->pace, value, in, to); break;
    default: return an_fail(e->error, ANNEAL_UNSUPPORTED, "anneal cannot expand it");
    }
    return an_bounds_check(e->bounds, elements(&value->type), 0, e->error);
}

static an_code read_whole(const expander *e, const an_value *value, char *to) {
    size_t size = an_type_bytes(&value->type), at = 0;
    do {
        size_t part = an_min(size - at, READ_BYTES);
        AN_TRY(an_bounds_check(e->bounds, part / 4, 0, e->error));
        AN_TRY(an_data_read(&value->op->data, at, to + at, part, e->error));
        at += part;
    } while (at < size);
    return ANNEAL_OK;
}

static an_code load(expander *e, const an_value *value, int depth, void **out);

static an_code expand(expander *e, const an_value *value, int depth, void *to) {
    const an_op *op = value->op;
    AN_ASSERT(an_value_is_constant(value));
    if (op->kind == AN_OP_CONST) return read_whole(e, value, to);
    if (depth == DEEPEST)
        return an_fail(e->error, ANNEAL_LIMIT, "more than %d constexpr operations feed each other", DEEPEST);
    operand in[MOST_OPERANDS] = {0};
    const an_param *params = an_op_lookup(op->kind)->params;
    uint64_t held = e->held;
    an_code code = ANNEAL_OK;
    for (size_t i = 0; code == ANNEAL_OK && params[i].flags & AN_CONSTANT; i++) {
        AN_ASSERT(i < MOST_OPERANDS);
        const an_value *given = an_op_arg(op, params[i].name);
        if (!given) continue;
        in[i].type = given->type;
        code = load(e, given, depth + 1, &in[i].bytes);
    }
    if (code == ANNEAL_OK) code = decompress(e, value, in, to);
    if (code != ANNEAL_OK) an_error_prefix(e->error, "%s (%.80s)", an_op_name(op), value->name);
    for (size_t i = 0; i < MOST_OPERANDS; i++) free(in[i].bytes);
    e->held = held;
    return code;
}

static an_code load(expander *e, const an_value *value, int depth, void **out) {
    *out = NULL;
    e->held += an_type_bytes(&value->type);
    AN_TRY(an_bounds_check(e->bounds, 0, e->held, e->error));
    *out = calloc(an_type_bytes(&value->type) + 1, 1);
    an_code code = *out ? expand(e, value, depth, *out) : an_no_memory(e->error);
    if (code == ANNEAL_OK) return code;
    free(*out);
    *out = NULL;
    return code;
}

an_code an_value_expand(const an_value *value, an_bounds bounds, void *to, an_error *error) {
    return expand(&(expander){.bounds = bounds, .pace.watch = bounds.watch, .error = error}, value, 0, to);
}

an_code an_value_load(const an_value *value, an_bounds bounds, void **out, an_error *error) {
    return load(&(expander){.bounds = bounds, .pace.watch = bounds.watch, .error = error}, value, 0, out);
}
