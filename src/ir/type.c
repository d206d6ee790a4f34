#include "ir/type.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/assert.h"

static const struct {
    const char *name;
    size_t bits;
} DTYPES[AN_DTYPE_COUNT] = {
    [AN_FP32] = {"fp32", 32},     [AN_FP16] = {"fp16", 16},     [AN_BF16] = {"bf16", 16},
    [AN_BOOL] = {"bool", 8},      [AN_STRING] = {"string", 8},  [AN_INT8] = {"int8", 8},
    [AN_INT16] = {"int16", 16},   [AN_INT32] = {"int32", 32},   [AN_UINT8] = {"uint8", 8},
    [AN_UINT16] = {"uint16", 16}, [AN_UINT32] = {"uint32", 32}, [AN_UINT2] = {"uint2", 2},
    [AN_UINT64] = {"uint64", 64}, [AN_UINT1] = {"uint1", 1},    [AN_INT4] = {"int4", 4},
    [AN_UINT3] = {"uint3", 3},    [AN_UINT4] = {"uint4", 4},    [AN_UINT5] = {"uint5", 5},
    [AN_UINT6] = {"uint6", 6},
};

const char *an_dtype_name(an_dtype dtype) {
    AN_ASSERT(dtype < AN_DTYPE_COUNT);
    return DTYPES[dtype].name;
}
size_t an_dtype_bits(an_dtype dtype) { return DTYPES[dtype].bits; }

an_dtype an_dtype_find(const char *name, size_t length) {
    an_dtype dtype = 0;
    while (dtype < AN_DTYPE_COUNT && !an_text_is(name, length, DTYPES[dtype].name)) dtype++;
    return dtype;
}

an_dtype an_dtype_of_codes(int64_t count) {
    if (count == 2) return AN_UINT1;
    if (count == 4) return AN_UINT2;
    if (count == 16) return AN_UINT4;
    if (count == 64) return AN_UINT6;
    AN_ASSERT(count == 256);
    return AN_UINT8;
}

double an_dtype_least(an_dtype dtype) { return an_dtype_is_signed(dtype) ? -ldexp(1, (int)DTYPES[dtype].bits - 1) : 0; }
double an_dtype_most(an_dtype dtype) { return an_dtype_least(dtype) + ldexp(1, (int)DTYPES[dtype].bits) - 1; }

const char *an_state_kind_name(an_state_kind kind) {
    static const char *const NAMES[] = {
        [AN_STATE_RECURRENT] = "recurrent", [AN_STATE_PAGED] = "paged", [AN_STATE_WINDOW] = "window"};
    return NAMES[kind];
}

static bool persist_alike(const an_type *a, const an_type *b) {
    if (a->state != b->state) return false;
    return !a->state || (a->state_kind == b->state_kind && a->window == b->window);
}

bool an_type_equal(const an_type *a, const an_type *b) {
    if (a->dtype != b->dtype || a->rank != b->rank || !persist_alike(a, b)) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] != b->dims[i]) return false;
    return true;
}

bool an_type_compatible(const an_type *a, const an_type *b) {
    if (a->dtype != b->dtype || a->rank != b->rank || !persist_alike(a, b)) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] != b->dims[i] && a->dims[i] != AN_UNKNOWN && b->dims[i] != AN_UNKNOWN) return false;
    return true;
}

bool an_type_broadcast(an_type *into, const an_type *other) {
    an_type shorter = into->rank < other->rank ? *into : *other;
    if (into->rank < other->rank) {
        into->rank = other->rank;
        memcpy(into->dims, other->dims, sizeof into->dims);
    }
    for (int i = 0; i < shorter.rank; i++) {
        int64_t *dim = &into->dims[into->rank - shorter.rank + i], size = shorter.dims[i];
        if (size == 1) continue;
        if (*dim == 1 || *dim == AN_UNKNOWN) *dim = size;
        if (!an_dims_agree(*dim, size)) return false;
    }
    return true;
}

int64_t an_type_elements(const an_type *type, int first) {
    int64_t count = 1;
    for (int i = first; i < type->rank; i++)
        if (type->dims[i] < 0 || __builtin_mul_overflow(count, type->dims[i], &count)) return -1;
    return count <= INT64_MAX / 64 ? count : -1;
}

bool an_type_fits(const an_type *type) {
    an_type least = *type;
    for (int i = 0; i < type->rank; i++) {
        if (least.dims[i] > INT32_MAX) return false;
        if (least.dims[i] < 1) least.dims[i] = 1;
    }
    return an_type_elements(&least, 0) >= 0;
}

size_t an_type_bytes(const an_type *type) {
    return an_ceil_div((size_t)an_type_elements(type, 0) * an_dtype_bits(type->dtype), 8);
}

an_type_text an_type_format(const an_type *type) {
    an_type_text out;
    char *at = out.text, *end = out.text + sizeof out.text;
    at += snprintf(at, (size_t)(end - at), "%s%s%s%s", type->state ? "state<" : "", type->rank ? "tensor<" : "",
                   an_dtype_name(type->dtype), type->rank ? ", [" : "");
    for (int i = 0; i < type->rank; i++) {
        int64_t dim = type->dims[i];
        const char *comma = i ? ", " : "";
        if (dim == AN_UNKNOWN)
            at += snprintf(at, (size_t)(end - at), "%s?", comma);
        else
            at += snprintf(at, (size_t)(end - at), "%s%s%" PRId64, comma, dim < 0 ? "s" : "", dim < 0 ? -1 - dim : dim);
    }
    if (type->rank) at += snprintf(at, (size_t)(end - at), "]>");
    if (!type->state) return out;
    if (type->state_kind != AN_STATE_RECURRENT)
        at += snprintf(at, (size_t)(end - at), ", %s", an_state_kind_name(type->state_kind));
    if (type->state_kind == AN_STATE_WINDOW) at += snprintf(at, (size_t)(end - at), "(%" PRId32 ")", type->window);
    (void)snprintf(at, (size_t)(end - at), ">");
    return out;
}

bool an_type_is_empty(const an_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i] == 0) return true;
    return false;
}
