/* tensor.h: kernels for programs of any shape, on elements of 32 bits that lie wherever their strides say.
 *
 * An fp16 tensor is held as floats. A kernel told to `round` leaves only values that fp16 has. A kernel that takes a
 * pace can be stopped within a long row or window, because a caller could not split one without changing its sums. */
#pragma once

#include "base/watch.h"
#include "kernels/layout.h"

enum { AN_PRODUCT_ROWS = 6, AN_WIDEST = 64 /* the most outputs in a panel */ };

/* Some rows times some panels. A panel is [k][width], and a row of x is `runs` stretches of `length` floats, so a
 * convolution needs no copy of its windows. Each sum starts from its bias and runs over k in ascending order. */
typedef struct {
    const float *x[AN_PRODUCT_ROWS];
    float *out[AN_PRODUCT_ROWS];
    size_t runs, length;
    const ptrdiff_t *offsets; /* of each run in a row */
    const uint8_t *w;
    bool half; /* the weights are F16 */
    size_t panel_bytes;
    size_t columns;
    const float *bias; /* or NULL */
    bool round;
    const uint8_t *ahead; /* memory to prefetch meanwhile; it need not be valid */
    size_t ahead_step;    /* how much of it for every four k; at most a cache line */
} an_tile_product;

/* out = f(a, b, c), for each element. Comparisons give the int32 0 or 1. */
typedef enum {
    /* On floats */
    AN_MAP_COPY,
    AN_MAP_ADD,
    AN_MAP_SUB,
    AN_MAP_MUL,
    AN_MAP_MUL_ADD, /* a * b + c */
    AN_MAP_DIV,
    AN_MAP_FLOOR_DIV,
    AN_MAP_MOD,
    AN_MAP_POW,
    AN_MAP_CUBE,
    AN_MAP_MAX,
    AN_MAP_MIN,
    AN_MAP_CLIP,
    AN_MAP_ABS,
    AN_MAP_SIGN,
    AN_MAP_FLOOR,
    AN_MAP_CEIL,
    AN_MAP_ROUND,
    AN_MAP_SQRT,
    AN_MAP_RSQRT, /* these three, of a + b */
    AN_MAP_INVERSE,
    AN_MAP_LOG,
    AN_MAP_EXP,
    AN_MAP_EXP2,
    AN_MAP_SIN,
    AN_MAP_COS,
    AN_MAP_ERF,
    AN_MAP_TANH,
    AN_MAP_RELU,
    AN_MAP_LEAKY_RELU,
    AN_MAP_SIGMOID,
    AN_MAP_SIGMOID_HARD,
    AN_MAP_SILU,
    AN_MAP_GELU,
    AN_MAP_GELU_TANH,
    AN_MAP_GELU_SIGMOID,
    AN_MAP_EQUAL,
    AN_MAP_NOT_EQUAL,
    AN_MAP_LESS,
    AN_MAP_LESS_EQUAL,
    AN_MAP_TO_INT, /* toward zero, saturating; NaN gives 0 */
    /* On int32, wrapping. Dividing by zero gives 0. */
    AN_MAP_INT_ADD,
    AN_MAP_INT_SUB,
    AN_MAP_INT_MUL,
    AN_MAP_INT_DIV, /* toward zero */
    AN_MAP_INT_FLOOR_DIV,
    AN_MAP_INT_MOD,
    AN_MAP_INT_POW,
    AN_MAP_INT_MAX,
    AN_MAP_INT_MIN,
    AN_MAP_INT_CLIP,
    AN_MAP_INT_ABS,
    AN_MAP_INT_SIGN,
    AN_MAP_INT_EQUAL,
    AN_MAP_INT_NOT_EQUAL,
    AN_MAP_INT_LESS,
    AN_MAP_INT_LESS_EQUAL,
    AN_MAP_INT_WRAP, /* into the range that begins at b, and whose size less one is the mask c */
    AN_MAP_TO_FLOAT,
    AN_MAP_SELECT, /* a ? b : c */
} an_map_op;

/* A run of elements, or with `one` a single element that stands for all. NULL if the operation does not read it. */
typedef struct {
    const void *at;
    bool one;
} an_map_input;

typedef enum { AN_TAPS_MAX, AN_TAPS_SUM, AN_TAPS_WEIGHTED } an_taps_op;

/* A window of pixels whose channels are contiguous. Each channel is reduced on its own, then scaled, then biased. */
typedef struct {
    an_taps_op op;
    const float *x, *w;
    size_t count[3];
    ptrdiff_t x_step[3], w_step[3];
    size_t channels;
    float factor;
    const float *bias; /* or NULL */
    bool round;
} an_taps;

typedef struct {
    size_t width; /* outputs in a panel */
    void (*product)(const an_tile_product *product, size_t rows);
    /* to[r * to_stride + c] = from[r * row_stride + c * column_stride] */
    void (*copy)(float *to, ptrdiff_t to_stride, const float *from, ptrdiff_t row_stride, ptrdiff_t column_stride,
                 size_t rows, size_t columns);
    void (*from_half)(float *out, const void *halves, size_t count);
    /* `out` may be one of the operands. */
    void (*map)(an_map_op op, void *out, const an_map_input operands[3], size_t count, bool round);
    void (*softmax)(float *out, const float *x, size_t count, bool round, an_pace pace);
    /* `gamma` and `beta` may be NULL. */
    void (*layer_norm)(float *out, const float *x, const float *gamma, const float *beta, float epsilon, size_t count,
                       bool round, an_pace pace);
    void (*taps)(float *out, const an_taps *taps);
    void (*long_taps)(float *out, const an_taps *taps, an_pace pace); /* the same bits, a little more slowly */
    /* Winograd's F(2x2, 3x3). A 4x4 patch of pixels becomes 16 vectors of channels, `plane` apart... */
    void (*winograd_input)(float *to, size_t plane, const float *const pixels[16], size_t channels);
    /* ...and 16 vectors of products become 2x2 pixels. Those that are NULL lie outside the result. */
    void (*winograd_output)(float *const pixels[4], const float *from, size_t plane, const float *bias, size_t channels,
                            bool round);
} an_tensor_kernels;
