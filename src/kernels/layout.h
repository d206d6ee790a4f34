/* layout.h: how weights and activations lie in memory. The layouts are the same for every instruction set. */
/* clang-format off */
/* A matrix [N, K] is cut into panels of 32 outputs. Each output has its own lane, so nothing is summed across lanes.
 * Within a panel k ascends, and n is the output:
 *
 *   F32    [k][n] floats
 *   F16    [k][n] halves
 *   BF16   [k / 2][n][k % 2], so one 32-bit lane holds two k
 *
 *   BF12   BF16 without loss in 12 bits. 192 bytes hold four k:
 *
 *            0                     64                    128                   192
 *            | low bytes of k0, k1 | low bytes of k2, k3 | codes               |
 *                                                          low nibble:  k0, k1
 *                                                          high nibble: k2, k3
 *
 *          A code is the sign and three bits. Added to the matrix's `base`, those give the rest of the high byte, so
 *          codes cover a window of 16 binades. The few weights outside it are patches. Every 16 bytes hold 8 weights of
 *          outputs 0-15 and then 8 of outputs 16-31, which is the order that one byte interleave undoes.
 *
 *   Qb     b-bit codes q, with w = scale * (q - 2^(b-1)), or w = scale * q + bias if `affine`. A group of k is
 *
 *            | 32 scales | 32 biases, if affine | a unit for each 32 k ... |
 *
 *          A unit is eight steps of [n][4 k] bytes. Below 8 bits the steps share bytes, in planes of 4, 2 and 1 bits,
 *          which take the code's lowest bits first. A plane of p bits has p rows of 128 bytes, and step j is in row
 *          j * p / 8, at bit j * p % 8.
 *
 * Activations are cut along k into blocks, [block][row], so that a tile's rows are contiguous and a fixed distance
 * apart. */
/* clang-format on */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    AN_PANEL = 32,
    AN_UNIT = 32,     /* K is padded to a multiple of this */
    AN_X_BYTES = 512, /* of one row of one block: 128 fp32, 256 bf16 or 512 int8 */
    AN_SEGMENT = 128, /* positions in one piece of attention's softmax: one block of fp32 */
    AN_ROTATED = 64,  /* the group of a rotated format, and the largest of activations */
};

typedef enum {
    AN_W_F32,
    AN_W_F16,
    AN_W_BF16,
    AN_W_BF12,
    AN_W_Q2,
    AN_W_Q3,
    AN_W_Q4,
    AN_W_Q5,
    AN_W_Q6,
    AN_W_Q8,
} an_encoding;

typedef struct {
    an_encoding encoding;
    uint8_t base; /* BF12 */
    /* The rest is for Q */
    an_encoding scale_type; /* F32, F16 or BF16, as a plain array */
    size_t group;           /* k that share a scale: a multiple of 32 that divides 512 */
    size_t x_group;         /* k that share an activation scale: 32 or 64, and it divides `group` */
    bool affine;
    /* A row of activations becomes two: its int8 rounding, and that of what is left. Together they hold 16 bits. */
    bool split;
    /* Each group of weights and of activations went through a Hadamard transform, which leaves their product as it was
     * but spreads outliers over the group. Both groups are AN_ROTATED. */
    bool rotated;
} an_weight_format;

static inline bool an_encoding_is_integer(an_encoding encoding) { return encoding >= AN_W_Q2; }

static inline size_t an_encoded_rows(const an_weight_format *format, size_t rows) {
    return format->split ? 2 * rows : rows;
}

static inline size_t an_encoding_bits(an_encoding encoding) {
    switch (encoding) {
    case AN_W_F32: return 32;
    case AN_W_F16:
    case AN_W_BF16: return 16;
    case AN_W_BF12: return 12;
    case AN_W_Q8: return 8;
    case AN_W_Q2:
    case AN_W_Q3:
    case AN_W_Q4:
    case AN_W_Q5:
    case AN_W_Q6: break;
    }
    return 2 + (size_t)(encoding - AN_W_Q2);
}

static inline size_t an_scale_bytes(const an_weight_format *format) {
    return AN_PANEL * an_encoding_bits(format->scale_type) / 8;
}
static inline size_t an_group_header(const an_weight_format *format) {
    return an_scale_bytes(format) * (format->affine ? 2 : 1);
}

/* The bytes of a panel's first k columns. */
static inline size_t an_panel_bytes(const an_weight_format *format, size_t k) {
    size_t bytes = k * AN_PANEL * an_encoding_bits(format->encoding) / 8;
    return an_encoding_is_integer(format->encoding) ? bytes + k / format->group * an_group_header(format) : bytes;
}

/* A BF12 weight outside the window: its index in the BF16 layout, times 256, plus its high byte. A list ascends, and
 * ends with AN_NO_PATCH. */
typedef uint32_t an_patch;
#define AN_NO_PATCH UINT32_MAX
enum { AN_MAX_K = (1 << 19) - 512 };

/* One row of one block of int8 activations. x = scale * q in each group. */
typedef struct {
    int8_t q[AN_X_BYTES];
    float scale[AN_X_BYTES / AN_UNIT];
    int32_t total[AN_X_BYTES / AN_UNIT]; /* of the group's q, for the weights' zero point or bias */
    uint32_t
        negatives[AN_X_BYTES / AN_UNIT]; /* the magnitudes of its negative q, summed; only AVX2 writes or reads it */
} an_q8_row;

static inline bool an_half_is_finite(uint16_t half) { return (half & 0x7C00) != 0x7C00; }
float an_half_to_float(uint16_t half);
uint16_t an_float_to_half(float number);
/* Element i of a plain array of F32, F16 or BF16, at any alignment. */
float an_encoding_element(an_encoding type, const void *array, size_t i);
/* The first k weights of output n of a panel; k is a multiple of the group. */
void an_panel_row(const an_weight_format *format, const uint8_t *panel, const an_patch *patches, size_t n, size_t k,
                  float *out);
/* Spreads `count` codes, a multiple of 8, from a little-endian bit stream to a byte each. */
void an_codes_unpack(uint8_t *to, const uint8_t *stream, size_t bits, size_t count);
/* The BF12 base whose window holds most of these BF16 values, and how many fall outside it. */
uint8_t an_bf12_choose_base(const uint16_t *values, size_t count, size_t *outside);
