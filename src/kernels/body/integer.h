/* integer.h: quantised weights times int8 activations. Define INTEGER_NAME to instantiate it.
 *
 * Each group of activations is summed exactly in integers, then scaled and added in fp32. The float sums stay in
 * memory, which leaves the registers to the integer ones. */
#include "kernels/body/outer_product.h"

typedef struct {
    vu at[INTEGER_ROWS][NV];
} integer_sums;

/* The bits that one plane gives to vector v of a step, each moved to its place in the code. */
INLINE vu plane_bits(const uint8_t *unit, size_t bits, size_t plane, size_t step, size_t v) {
    if (!(bits & plane)) return vu_all(0);
    size_t done = bits & ~(2 * plane - 1), bit = step * plane % 8;
    vu bytes = vu_load(unit + (done + step * plane / 8) * 128 + v * VB);
    return (bit > done ? bytes >> (bit - done) : bytes << (done - bit)) & (((1U << plane) - 1) << done) * 0x01010101U;
}

/* `unpacked` codes have been through here once already, and were stored a byte each. */
INLINE vu load_codes(const uint8_t *unit, size_t bits, bool unpacked, size_t step, size_t v) {
    if (unpacked || bits == 8)
        return vu_load(unit + step * 128 + v * VB) ^ (!unpacked && SIGNED_WEIGHTS && !BYTE_PAIRS ? 0x80808080 : 0);
    return plane_bits(unit, bits, 4, step, v) | plane_bits(unit, bits, 2, step, v) | plane_bits(unit, bits, 1, step, v);
}

#if BYTE_PAIRS
#include "kernels/body/integer_pairs.h"
#else
INLINE vu peak_step(vu sums, vu factor) { return vb_dot(sums, factor, sums); }

INLINE void add_unit(integer_sums *sums, const uint8_t *unit, size_t bits, bool unpacked, const an_q8_row *x, size_t k,
                     size_t rows) {
    AN_UNROLL
    for (size_t step = 0; step < 8; step++)
        ADD_OUTER_PRODUCT(sums->at, rows, NV, vb_dot, load_codes(unit, bits, unpacked, step, index),
                          vu_repeat(x[index].q + k + 4 * step));
}
#endif

/* What must be added to each code as it is multiplied. */
INLINE uint32_t code_offset(const an_weight_format *format) {
    size_t bits = an_encoding_bits(format->encoding);
    return (bits == 8 && SIGNED_WEIGHTS ? 128U : 0U) - (format->affine ? 0U : 1U << (bits - 1));
}

INLINE void start_group(integer_sums *sums, const an_q8_row *x, size_t g, uint32_t offset, size_t bits, size_t rows) {
    AN_UNROLL
    for (size_t r = 0; r < rows; r++) {
        AN_UNROLL
        for (size_t v = 0; v < NV; v++)
            sums->at[r][v] =
                vu_all((uint32_t)x[r].total[g] * offset + (BYTE_PAIRS && bits == 8 ? x[r].negatives[g] : 0));
    }
}

INLINE void end_group(float *to, const integer_sums *sums, an_encoding scale_type, const uint8_t *scales,
                      const an_q8_row *x, size_t g, size_t rows) {
    AN_UNROLL
    for (size_t v = 0; v < NV; v++) {
        vf scale = vf_load_as(scale_type, scales, v);
        AN_UNROLL
        for (size_t r = 0; r < rows; r++) {
            float *at = to + r * AN_PANEL + v * VL;
            vf_store(at, vf_fma(vf_from_int((vi)sums->at[r][v]), scale * x[r].scale[g], vf_load(at)));
        }
    }
}

INLINE void add_biases(float *to, an_encoding scale_type, const uint8_t *biases, const an_q8_row *x, size_t g,
                       size_t rows) {
    for (size_t v = 0; v < NV; v++) {
        vf bias = vf_load_as(scale_type, biases, v);
        for (size_t r = 0; r < rows; r++) {
            float *at = to + r * AN_PANEL + v * VL;
            vf_store(at, vf_fma(bias, vf_all(x[r].scale[g] * (float)x[r].total[g]), vf_load(at)));
        }
    }
}

/* With AVX-512, one row of 8-bit codes is so little work that the processor's own prefetcher nearly keeps up, and
 * asking for every other line is a tenth faster than asking for all. */
INLINE void prefetch_unit(const uint8_t *ahead, size_t bits, bool unpacked, size_t rows) {
    size_t bytes = unpacked ? 256 : 128 * bits + 64;
    size_t stride = bits == 8 && rows == 1 && VB == 64 ? 128 : 64;
    AN_UNROLL
    for (size_t at = 0; at < bytes; at += stride) prefetch_far(ahead, at, 1);
}

INLINE void integer_tile(const an_tile *tile, size_t bits, bool unpacked, size_t rows) {
    const an_weight_format format = *tile->format;
    const an_q8_row *x = (const an_q8_row *)tile->x;
    const uint8_t *w = tile->w, *header = w, *ahead = tile->ahead;
    size_t unit_bytes = 128 * (unpacked ? 8 : bits), header_bytes = an_group_header(&format);
    size_t ahead_step = tile->ahead_bytes / (AN_X_BYTES / AN_UNIT);
    float *to = tile->sums;
    uint32_t offset = code_offset(&format);
    if (tile->first) {
        AN_UNROLL
        for (size_t i = 0; i < rows * NV; i++) vf_store(to + i * VL, vf_all(0));
    }
    for (size_t k = 0, g = 0, width = tile->k; k < width; g++) {
        if ((k & (format.group - 1)) == 0) {
            header = w;
            w += header_bytes;
        }
        integer_sums sums;
        start_group(&sums, x, g, offset, bits, rows);
        size_t end = k + format.x_group;
        do {
            if (unpacked) prefetch_near(x + rows, k / AN_UNIT * rows * (sizeof *x / 16), rows * (sizeof *x / 16));
            prefetch_unit(address_after(ahead, k / AN_UNIT * ahead_step), bits, unpacked, rows);
            add_unit(&sums, w, bits, unpacked, x, k, rows);
            w += unit_bytes;
            k += AN_UNIT;
        } while (k < end);
        end_group(to, &sums, format.scale_type, header, x, g, rows);
        if (format.affine) add_biases(to, format.scale_type, header + header_bytes / 2, x, g, rows);
    }
}

#define INTEGER_TILE(name, bits, unpacked)                                                                             \
    KERNEL __attribute__((noinline)) void name(const an_tile *tile, size_t rows) {                                     \
        FOR_ROWS(rows, INTEGER_ROWS, integer_tile, tile, bits, unpacked);                                              \
    }

INTEGER_TILE(gemv_q2, 2, false)
INTEGER_TILE(gemv_q3, 3, false)
INTEGER_TILE(gemv_q4, 4, false)
INTEGER_TILE(gemv_q5, 5, false)
INTEGER_TILE(gemv_q6, 6, false)
INTEGER_TILE(gemv_q8, 8, false)
INTEGER_TILE(gemm_q8, 8, true)
#if BYTE_PAIRS
INTEGER_TILE(gemm_q4, 4, true)
INTEGER_TILE(gemm_q6, 6, true)
#endif

INLINE bool is_valid_tile(const an_tile *tile) {
    const an_weight_format *format = tile->format;
    bool groups_fit = format->group % format->x_group == 0 && AN_X_BYTES % format->group == 0;
    return an_encoding_is_integer(format->encoding) && groups_fit && tile->k <= AN_X_BYTES &&
           tile->k % format->group == 0;
}

KERNEL void integer_gemv_packed(an_tile *tile, size_t rows) {
    AN_ASSERT(rows >= 1 && rows <= INTEGER_ROWS);
    AN_ASSERT(is_valid_tile(tile) && tile->sums_stride == AN_PANEL);
    static void (*const by_encoding[])(const an_tile *, size_t) = {
        [AN_W_Q2] = gemv_q2, [AN_W_Q3] = gemv_q3, [AN_W_Q4] = gemv_q4,
        [AN_W_Q5] = gemv_q5, [AN_W_Q6] = gemv_q6, [AN_W_Q8] = gemv_q8,
    };
    by_encoding[tile->format->encoding](tile, rows);
}

KERNEL void integer_gemm_unpacked(const an_tile *tile, size_t rows) {
    AN_ASSERT(rows >= 1 && rows <= INTEGER_ROWS);
    AN_ASSERT(is_valid_tile(tile) && tile->sums_stride == AN_PANEL);
#if BYTE_PAIRS
    an_encoding encoding = tile->format->encoding;
    if (encoding <= AN_W_Q4)
        gemm_q4(tile, rows);
    else if (encoding <= AN_W_Q6)
        gemm_q6(tile, rows);
    else
        gemm_q8(tile, rows);
#else
    gemm_q8(tile, rows);
#endif
}

INLINE void unpack_groups(const an_tile *tile, uint8_t *to, size_t bits) {
    size_t header = an_group_header(tile->format), group = tile->format->group;
    const uint8_t *w = tile->w;
    for (size_t k = 0, width = tile->k; k < width; k += AN_UNIT, w += 128 * bits, to += 1024) {
        if ((k & (group - 1)) == 0)
            for (size_t i = 0; i < header; i += VB, w += VB, to += VB) vu_store(to, vu_load(w));
        AN_UNROLL
        for (size_t step = 0; step < 8; step++)
            for (size_t v = 0; v < NV; v++) vu_store(to + step * 128 + v * VB, load_codes(w, bits, false, step, v));
    }
}

KERNEL void integer_unpack(an_tile *tile, uint8_t *to) {
    AN_ASSERT(is_valid_tile(tile));
    switch (tile->format->encoding) {
    case AN_W_Q2: unpack_groups(tile, to, 2); break;
    case AN_W_Q3: unpack_groups(tile, to, 3); break;
    case AN_W_Q4: unpack_groups(tile, to, 4); break;
    case AN_W_Q5: unpack_groups(tile, to, 5); break;
    case AN_W_Q6: unpack_groups(tile, to, 6); break;
    case AN_W_Q8: unpack_groups(tile, to, 8); break;
    case AN_W_F32:
    case AN_W_F16:
    case AN_W_BF16:
    case AN_W_BF12: AN_ASSERT(false); break;
    }
}

INLINE vf hadamard_within(vf x) {
    AN_UNROLL
    for (size_t level = 0; level < 4; level++) {
        vu sign = (vu)lane_numbers() >> level << 31;
        if (1U << level < VL) x = vf_swap(x, 1U << level) + (vf)((vu)x ^ sign);
    }
    return x;
}

typedef struct {
    vf length, error;
} vector_squares;

/* Leaves the rounding error in x. */
INLINE void encode_group(an_q8_row *row, size_t g, vf *x, size_t vectors, bool rotated, vector_squares *squares) {
    if (rotated) {
        AN_UNROLL
        for (size_t i = 0; i < vectors; i++) x[i] = hadamard_within(x[i]);
        hadamard_across(x, vectors);
    }
    vf largest = vf_all(1e-30F), total = vf_all(0), negatives = vf_all(0);
    AN_UNROLL
    for (size_t i = 0; i < vectors; i++) largest = vf_max(vf_abs(x[i]), largest);
    largest = vf_largest(largest);
    vf scale = largest * (1.0F / 127), inverse = vf_all(127 / largest[0]);
    AN_UNROLL
    for (size_t i = 0; i < vectors; i++) {
        vf q = vf_round(x[i] * inverse);
        vf error = vf_fma(-q, scale, x[i]);
        vu_store_8(row->q + (g * vectors + i) * VL, vu_from_whole(q));
        total += q;
        negatives -= vf_min(q, vf_all(0));
        squares->length = vf_fma(x[i], x[i], squares->length);
        squares->error = vf_fma(error, error, squares->error);
        x[i] = error;
    }
    total = vf_total(total);
    row->scale[g] = scale[0] + total[0] * 0; /* an input that is not finite must not turn into plausible integers */
    row->total[g] = (int32_t)vu_from_whole(total)[0];
    if (BYTE_PAIRS) row->negatives[g] = vu_from_whole(vf_total(negatives))[0];
}

INLINE an_squared_lengths encode_groups(const an_weight_format *format, uint8_t *to, size_t block_stride,
                                        const float *x, size_t count, size_t k, size_t group) {
    vector_squares squares = {.length = vf_all(0), .error = vf_all(0)};
    for (size_t start = 0; start < k; start += group) {
        vf part[AN_ROTATED / VL];
        AN_UNROLL
        for (size_t i = 0; i < group / VL; i++) {
            size_t at = start + i * VL;
            part[i] = at < count ? vf_load_some(x + at, count - at) : vf_all(0);
        }
        an_q8_row *row = (an_q8_row *)(to + start / AN_X_BYTES * block_stride);
        size_t g = start % AN_X_BYTES / group;
        encode_group(row, g, part, group / VL, format->rotated, &squares);
        if (format->split) encode_group(row + 1, g, part, group / VL, false, &(vector_squares){0});
    }
    return (an_squared_lengths){.length = vf_total(squares.length)[0], .error = vf_total(squares.error)[0]};
}

KERNEL an_squared_lengths integer_encode(const an_weight_format *format, uint8_t *to, size_t block_stride,
                                         const float *x, size_t count, size_t k) {
    AN_ASSERT(format->x_group == 32 || format->x_group == 64);
    AN_ASSERT(format->x_group == AN_ROTATED || !format->rotated);
    AN_ASSERT(count <= k && k % format->x_group == 0);
    if (format->x_group == 32) return encode_groups(format, to, block_stride, x, count, k, 32);
    return encode_groups(format, to, block_stride, x, count, k, 64);
}

KERNEL double integer_peak_flops(size_t rounds) {
    enum { CHAINS = 12 };
    volatile uint32_t opaque = 0;
    vu sums[CHAINS], factor = vu_all(opaque);
    AN_UNROLL
    for (size_t i = 0; i < CHAINS; i++) sums[i] = vu_all(opaque);
    for (size_t round = 0; round < rounds; round++) {
        AN_UNROLL
        for (size_t i = 0; i < CHAINS; i++) sums[i] = peak_step(sums[i], factor);
    }
    AN_UNROLL
    for (size_t i = 0; i < CHAINS; i++) opaque = vu_any(sums[i]);
    return 2.0 * (double)(rounds * CHAINS * VB);
}

const an_matmul_kernels INTEGER_NAME = {
    .rows = INTEGER_ROWS,
    .block = AN_X_BYTES,
    .row_bytes = sizeof(an_q8_row),
    .encode = integer_encode,
    .gemv_packed = integer_gemv_packed,
    .unpack = integer_unpack,
    .gemm_unpacked = integer_gemm_unpacked,
    .peak_flops = integer_peak_flops,
};
