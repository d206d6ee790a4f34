/* map.h: elementwise operations. Part of tensor.h. */

/* The operations that no instruction set has are computed a lane at a time. */
KERNEL __attribute__((noinline)) float float_lane(an_map_op op, float a, float b) {
    if (op == AN_MAP_SIN) return sinf(a);
    if (op == AN_MAP_COS) return cosf(a);
    if (op == AN_MAP_POW) return powf(a, b);
    AN_ASSERT(op == AN_MAP_MOD);
    float rest = fmodf(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE int32_t int_power(int32_t base, int32_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    uint32_t result = 1, square = (uint32_t)base;
    for (uint32_t rest = (uint32_t)exponent; rest; rest >>= 1, square *= square)
        if (rest & 1) result *= square;
    return (int32_t)result;
}

KERNEL __attribute__((noinline)) int32_t int_lane(an_map_op op, int32_t a, int32_t b) {
    if (op == AN_MAP_INT_POW) return int_power(a, b);
    if (b == 0) return 0;
    int64_t quotient = (int64_t)a / b;
    bool rounded_up = quotient * b != a && (a < 0) != (b < 0);
    int64_t floored = quotient - rounded_up;
    return (int32_t)(op == AN_MAP_INT_DIV ? quotient : op == AN_MAP_INT_MOD ? a - floored * b : floored);
}

INLINE vf by_lanes(an_map_op op, vf a, vf b) {
    vf floats = {0};
    vi integers = {0};
    for (size_t i = 0; i < VL; i++) {
        if (op < AN_MAP_INT_ADD) floats[i] = float_lane(op, a[i], b[i]);
        if (op >= AN_MAP_INT_ADD) integers[i] = int_lane(op, ((vi)a)[i], ((vi)b)[i]);
    }
    return op < AN_MAP_INT_ADD ? floats : (vf)integers;
}

INLINE vf to_int(vf x) {
    vi whole = __builtin_convertvector(vf_select(vf_abs(x) < 0x1p31F, x, vf_all(0)), vi);
    return (vf)(whole | ((x >= 0x1p31F) & INT32_MAX) | ((x <= -0x1p31F) & INT32_MIN));
}

INLINE vf int_max(vf a, vf b) { return vf_select((vi)a > (vi)b, a, b); }
INLINE vf int_min(vf a, vf b) { return vf_select((vi)a < (vi)b, a, b); }

/* Each operation of a, b and c, which hold integers' bits where it takes integers. */
#define MAP_RULES(RULE)                                                                                                \
    RULE(COPY, a)                                                                                                      \
    RULE(ADD, a + b)                                                                                                   \
    RULE(SUB, a - b)                                                                                                   \
    RULE(MUL, (a * b))                                                                                                 \
    RULE(MUL_ADD, vf_fma(a, b, c))                                                                                     \
    RULE(CUBE, (a * a * a))                                                                                            \
    RULE(DIV, a / b)                                                                                                   \
    RULE(FLOOR_DIV, vf_floor(a / b))                                                                                   \
    RULE(MAX, vf_greater_of(a, b))                                                                                     \
    RULE(MIN, vf_lesser_of(a, b))                                                                                      \
    RULE(CLIP, vf_clip(a, b, c))                                                                                       \
    RULE(ABS, vf_abs(a))                                                                                               \
    RULE(SIGN, vf_select(vf_abs(a) > 0, vf_with_sign(vf_all(1), a), vf_abs(a)))                                        \
    RULE(FLOOR, vf_floor(a))                                                                                           \
    RULE(CEIL, -vf_floor(-a))                                                                                          \
    RULE(ROUND, vf_nearest(a))                                                                                         \
    RULE(SQRT, vf_sqrt(a))                                                                                             \
    RULE(RSQRT, 1 / vf_sqrt(a + b))                                                                                    \
    RULE(INVERSE, 1 / (a + b))                                                                                         \
    RULE(LOG, vf_log(a + b))                                                                                           \
    RULE(EXP, vf_exp(a))                                                                                               \
    RULE(EXP2, vf_any_exp2(a))                                                                                         \
    RULE(ERF, vf_erf(a))                                                                                               \
    RULE(TANH, vf_tanh(a))                                                                                             \
    RULE(RELU, vf_select(a < 0, vf_all(0), a))                                                                         \
    RULE(LEAKY_RELU, vf_select(a < 0, (a * b), a))                                                                     \
    RULE(SIGMOID, vf_sigmoid(a))                                                                                       \
    RULE(SIGMOID_HARD, vf_clip(vf_fma(a, b, c), vf_all(0), vf_all(1)))                                                 \
    RULE(SILU, (a * vf_sigmoid(a)))                                                                                    \
    RULE(GELU, vf_gelu(a))                                                                                             \
    RULE(GELU_TANH, (a * vf_sigmoid(1.59576912F * (a + 0.044715F * a * a * a))))                                       \
    RULE(GELU_SIGMOID, (a * vf_sigmoid(1.702F * a)))                                                                   \
    RULE(EQUAL, -(a == b))                                                                                             \
    RULE(NOT_EQUAL, -(a != b))                                                                                         \
    RULE(LESS, -(a < b))                                                                                               \
    RULE(LESS_EQUAL, -(a <= b))                                                                                        \
    RULE(TO_INT, to_int(a))                                                                                            \
    RULE(INT_ADD, (vu)a + (vu)b)                                                                                       \
    RULE(INT_SUB, (vu)a - (vu)b)                                                                                       \
    RULE(INT_MUL, ((vu)a * (vu)b))                                                                                     \
    RULE(INT_MAX, int_max(a, b))                                                                                       \
    RULE(INT_MIN, int_min(a, b))                                                                                       \
    RULE(INT_CLIP, int_min(int_max(a, b), c))                                                                          \
    RULE(INT_ABS, int_max(a, (vf)(0 - (vu)a)))                                                                         \
    RULE(INT_SIGN, ((vi)a < 0) - ((vi)a > 0))                                                                          \
    RULE(INT_EQUAL, -((vi)a == (vi)b))                                                                                 \
    RULE(INT_NOT_EQUAL, -((vi)a != (vi)b))                                                                             \
    RULE(INT_LESS, -((vi)a < (vi)b))                                                                                   \
    RULE(INT_LESS_EQUAL, -((vi)a <= (vi)b))                                                                            \
    RULE(INT_WRAP, (((vu)a - (vu)b) & (vu)c) + (vu)b)                                                                  \
    RULE(TO_FLOAT, vf_from_int((vi)a))                                                                                 \
    RULE(SELECT, vf_select((vi)a != 0, b, c))

/* A single element is read from a vector of itself, whose index is masked to zero. */
typedef struct {
    const float *at[3];
    size_t mask[3];
} map_sources;

#define MAP_LOOP(value)                                                                                                \
    for (size_t i = 0; i < count; i += VL) {                                                                           \
        vf a = vf_load(from.at[0] + (i & from.mask[0])), b = vf_load(from.at[1] + (i & from.mask[1]));                 \
        vf c = vf_load(from.at[2] + (i & from.mask[2]));                                                               \
        (void)b;                                                                                                       \
        (void)c;                                                                                                       \
        vf_store_rounded(out + i, (vf)(value), VL, round);                                                             \
    }
#define MAP_CASE(name, value)                                                                                          \
    case AN_MAP_##name: MAP_LOOP(value) break;

KERNEL void map_vectors(an_map_op op, float *out, const map_sources *sources, size_t count, bool round) {
    AN_ASSERT(count % VL == 0);
    map_sources from = *sources;
    switch (op) {
        MAP_RULES(MAP_CASE)
    case AN_MAP_MOD:
    case AN_MAP_POW:
    case AN_MAP_SIN:
    case AN_MAP_COS:
    case AN_MAP_INT_DIV:
    case AN_MAP_INT_FLOOR_DIV:
    case AN_MAP_INT_MOD:
    case AN_MAP_INT_POW: MAP_LOOP(by_lanes(op, a, b)) break;
    }
}

KERNEL void tensor_map(an_map_op op, void *out, const an_map_input operands[3], size_t count, bool round) {
    float spare[4][VL];
    map_sources from;
    for (size_t i = 0; i < 3; i++) {
        bool runs = operands[i].at && !operands[i].one;
        if (!runs) vu_store(spare[i], operands[i].at ? vu_repeat(operands[i].at) : vu_all(0));
        from.at[i] = runs ? operands[i].at : spare[i];
        from.mask[i] = runs ? SIZE_MAX : 0;
    }
    size_t whole = count / VL * VL, left = count - whole;
    if (whole) map_vectors(op, out, &from, whole, round);
    if (!left) return;
    for (size_t i = 0; i < 3; i++) {
        if (from.mask[i]) vf_store(spare[i], vf_load_some(from.at[i] + whole, left));
        from.at[i] = spare[i];
    }
    map_vectors(op, spare[3], &from, VL, round);
    memcpy((float *)out + whole, spare[3], left * sizeof(float));
}
