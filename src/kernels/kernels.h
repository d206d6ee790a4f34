/* kernels.h: arithmetic on raw buffers. Nothing here allocates, or knows of threads.
 *
 * Each family is written once, in body/, over the vector types of simd/, and compiled once for each instruction set.
 *
 * Invariant: an output's sum runs over k in ascending order, in one chain, whatever the number of rows and whichever of
 * `gemv_packed` and `gemm_unpacked` computes it. Batching, drafting and the prefix cache rely on this to give the same
 * bits. */
#pragma once

#include "kernels/tensor.h"

/* Some rows of one block of activations, times one block of one panel. */
typedef struct {
    const an_weight_format *format;
    const uint8_t *w;
    const uint8_t *x;      /* the first row */
    float *sums;           /* 32 for each row, carried from block to block */
    size_t sums_stride;    /* the integer family takes only 32 */
    size_t start, k;       /* the block's first column and its width */
    bool first;            /* the sums begin at zero */
    const an_patch *patch; /* BF12: the first patch at or after `start`; the kernel moves it on */
    const uint8_t *ahead;  /* memory to prefetch meanwhile; it need not be valid */
    size_t ahead_bytes;    /* how much of it, were the block of full width; at most that block's size */
} an_tile;

/* The lengths of a vector, and of what rounding did to it, both squared. */
typedef struct {
    float length, error;
} an_squared_lengths;

enum {
    AN_UNPACKED_BYTES = 24 << 10,
    AN_PREFETCH = 8192, /* how many bytes ahead a kernel that streams from memory prefetches */
};

typedef struct {
    size_t rows;      /* the most in a tile */
    size_t block;     /* columns in a block */
    size_t row_bytes; /* between rows of activations */
    /* Writes one row of `count` activations, padded with zeros to k. Blocks are `block_stride` bytes apart. */
    an_squared_lengths (*encode)(const an_weight_format *format, uint8_t *to, size_t block_stride, const float *x,
                                 size_t count, size_t k);
    /* For few rows: straight from the packed weights. With F32 and F16 the width may be any number. */
    void (*gemv_packed)(an_tile *tile, size_t rows);
    /* For many: `unpack` expands the block into AN_UNPACKED_BYTES, and `gemm_unpacked` takes that as its `w`. */
    void (*unpack)(an_tile *tile, uint8_t *to);
    void (*gemm_unpacked)(const an_tile *tile, size_t rows);
    /* Multiply-adds on registers alone, to measure the peak. Gives the operations done. */
    double (*peak_flops)(size_t rounds);
} an_matmul_kernels;

/* The running result of attention over some segments, before dividing by `total`. Scores are in base 2. */
typedef struct {
    float peak, total;
} an_softmax_state;

/* `out` may be an input, except in `rope`. */
typedef struct {
    void (*add)(float *out, const float *x, const float *y, size_t count);
    void (*mul)(float *out, const float *x, const float *y, size_t count);
    void (*scale)(float *out, const float *x, float factor, size_t count);
    /* silu(gate) * up; `up` may be NULL. */
    void (*swiglu)(float *out, const float *gate, const float *up, size_t count);
    void (*rms_norm)(float *out, const float *x, const float *gamma, float epsilon, size_t count);
    /* `cos_sin` holds `half` cosines, then as many sines. */
    void (*rope)(float *out, const float *x, const float *cos_sin, size_t half);
    void (*to_half)(uint16_t *out, const float *x, size_t count);
    /* Turns a segment's first `valid` scores into weights, and the rest into zeros. */
    an_softmax_state (*softmax_segment)(float scores[AN_SEGMENT], size_t valid);
    /* Adds a later segment's weighted values to those so far. Begin with {-INFINITY, 0} and zeros. */
    void (*softmax_merge)(an_softmax_state *so_far, float *values, an_softmax_state more, const float *more_values,
                          size_t count);
    /* The largest of a panel's estimates[n] + a * bounds[n] + b * bounds[32 + n]. */
    float (*ceiling)(const float *estimates, const float *bounds, float a, float b);
    /* Reads a multiple of 256 bytes as fast as it can, to measure bandwidth. */
    uint32_t (*read)(const uint8_t *memory, size_t size);
} an_row_kernels;

typedef struct {
    /* 32 rows of `words` 32-bit words (a multiple of 16) become [word][row]. That is the F32 layout, the BF16 one, or
     * Q8's steps. */
    void (*interleave)(uint8_t *to, const uint8_t *rows, size_t stride, size_t words);
    /* Interleaved halves become the F16 layout, in place. */
    void (*split_pairs)(uint8_t *panel, size_t k);
    /* BF16 layout to BF12. Gives the number of patches, with the end mark; `patches` has room for 32 * k + 1. */
    size_t (*shrink)(uint8_t *to, const uint8_t *panel, size_t k, uint8_t base, an_patch *patches);
    /* One unit of Q8's steps to planes. */
    void (*pack_unit)(uint8_t *to, const uint8_t *steps, size_t bits);
    /* A float panel, with column i times gains[i] if there are gains, to a rotated format in groups of AN_ROTATED with
     * BF16 scales, trying `tries` scales for each group. `squares` gets each output's squared error, then each one's
     * squared length, both as rotated. */
    void (*quantize)(const an_weight_format *format, uint8_t *to, an_encoding from, const uint8_t *panel,
                     const float *gains, size_t k, size_t tries, float squares[2 * AN_PANEL]);
} an_pack_kernels;

typedef struct {
    const char *name;
    unsigned needs, wants;            /* AN_CPU_* flags: to run at all, and to be the best choice */
    const an_matmul_kernels *floats;  /* fp32 activations; F32, F16, BF16 and BF12 weights */
    const an_matmul_kernels *pairs;   /* BF16 and BF12 weights: `floats`, or a family that rounds activations to bf16 */
    const an_matmul_kernels *integer; /* int8 activations; Q weights */
    const an_row_kernels *row;
    const an_pack_kernels *pack;
    const an_tensor_kernels *tensor;
} an_kernels;

/* The sets built for this architecture, best first. NULL past the last, which runs anywhere. */
const an_kernels *an_kernels_at(size_t index);
const an_kernels *an_kernels_best(unsigned features);

static inline const an_matmul_kernels *an_matmul_for(const an_kernels *kernels, an_encoding encoding) {
    if (an_encoding_is_integer(encoding)) return kernels->integer;
    return encoding == AN_W_BF16 || encoding == AN_W_BF12 ? kernels->pairs : kernels->floats;
}
