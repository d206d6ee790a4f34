/* type.h: MIL's element and tensor types, with symbolic sizes. */
#pragma once

#include "base/memory.h"

typedef enum {
    AN_FP32,
    AN_FP16,
    AN_BF16,
    AN_BOOL,
    AN_STRING,
    AN_INT8,
    AN_INT16,
    AN_INT32,
    AN_UINT8,
    AN_UINT16,
    AN_UINT32,
    AN_UINT64,
    /* Narrower than a byte: one little-endian bit stream, element i at bit i * width. */
    AN_UINT2,
    AN_UINT3,
    AN_UINT4,
    AN_UINT5,
    AN_UINT6,
    AN_UINT1,
    AN_INT4,
    AN_DTYPE_COUNT
} an_dtype;

const char *an_dtype_name(an_dtype dtype);
size_t an_dtype_bits(an_dtype dtype);
/* AN_DTYPE_COUNT if there is none of that name. */
an_dtype an_dtype_find(const char *name, size_t length);
/* The unsigned type with this many values: 2, 4, 16, 64 or 256. */
an_dtype an_dtype_of_codes(int64_t count);
/* The range of an integer type. */
double an_dtype_least(an_dtype dtype);
double an_dtype_most(an_dtype dtype);
static inline bool an_dtype_is_float(an_dtype dtype) { return dtype <= AN_BF16; }
static inline bool an_dtype_is_integer(an_dtype dtype) { return dtype >= AN_INT8; }
static inline bool an_dtype_is_signed(an_dtype dtype) {
    return dtype <= AN_INT32 ? dtype != AN_BOOL && dtype != AN_STRING : dtype == AN_INT4;
}
static inline bool an_dtype_is_short(an_dtype dtype) {
    return dtype == AN_INT8 || dtype == AN_UINT8 || dtype == AN_INT16 || dtype == AN_UINT16;
}

enum { AN_MAX_RANK = 8 };

/* A negative dimension is a symbol: a size known only at run time. Equal symbols are equal sizes. */
#define AN_SYMBOL(index) (-1 - (int64_t)(index))
/* MIL's "?": a size that is unrelated to any other, even to another AN_UNKNOWN. */
#define AN_UNKNOWN (-((int64_t)1 << 62))

static inline bool an_dim_is_symbol(int64_t dim) { return dim < 0 && dim != AN_UNKNOWN; }

/* What a state keeps, which decides how a sequence can be cut back and shared. */
typedef enum {
    AN_STATE_RECURRENT, /* one value, replaced as a whole; MIL's own states are of this kind */
    AN_STATE_PAGED,     /* a row for each position, on axis 0 */
    AN_STATE_WINDOW,    /* the same, of which only the latest `window` are read */
} an_state_kind;
enum { AN_STATE_KIND_COUNT = AN_STATE_WINDOW + 1 };

const char *an_state_kind_name(an_state_kind kind);

typedef struct {
    an_dtype dtype;
    int rank;
    int64_t dims[AN_MAX_RANK];
    bool state;         /* it persists between calls */
    uint8_t state_kind; /* an an_state_kind, if it is a state */
    int32_t window;     /* of an AN_STATE_WINDOW */
} an_type;

/* AN_TENSOR(AN_FP32, rows, columns) */
#define AN_TENSOR(element, ...)                                                                                        \
    ((an_type){.dtype = (element), .rank = (int)AN_COUNT(((int64_t[]){__VA_ARGS__})), .dims = {__VA_ARGS__}})

bool an_type_equal(const an_type *a, const an_type *b);
/* Whether one tensor could have both types: they are equal wherever neither dimension is AN_UNKNOWN. */
bool an_type_compatible(const an_type *a, const an_type *b);
/* Widens `into` to the shape that it and `other` broadcast to; false if there is none. */
bool an_type_broadcast(an_type *into, const an_type *other);
static inline int64_t an_last_dim(const an_type *type) { return type->dims[type->rank - 1]; }
static inline bool an_dims_agree(int64_t a, int64_t b) { return a == b || a == AN_UNKNOWN || b == AN_UNKNOWN; }
/* The product of the dimensions from `first` on; -1 if one is a symbol, or if its bits would overflow. */
int64_t an_type_elements(const an_type *type, int first);
/* Whether each fixed size is an int32, as MIL needs, and any product of them is safe, even beside an extent of 0. */
bool an_type_fits(const an_type *type);
/* Whether some size is fixed at 0. */
bool an_type_is_empty(const an_type *type);
static inline bool an_type_is_fixed(const an_type *type) { return an_type_elements(type, 0) >= 0; }
/* The size of a type with no symbols. */
size_t an_type_bytes(const an_type *type);

/* As MIL spells it, with ? for AN_UNKNOWN and s0, s1, ... for symbols. */
typedef struct {
    char text[64 + 22 * AN_MAX_RANK];
} an_type_text;
an_type_text an_type_format(const an_type *type);
