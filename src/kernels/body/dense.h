/* dense.h: float weights times activations, summed in fp32.
 *
 * Define DENSE_NAME to instantiate it. Activations are fp32, or with PAIR_DOT they are bf16, and one instruction adds
 * the products of two k to each lane. */
#include "kernels/body/outer_product.h"

#ifdef PAIR_DOT
#define X_SIZE ((size_t)2)
#define UNPACKED_ENCODING AN_W_BF16
#else
#define X_SIZE ((size_t)4)
#define UNPACKED_ENCODING AN_W_F32
#endif
#define DENSE_BLOCK (AN_X_BYTES / X_SIZE)

typedef struct {
    vf at[FLOAT_ROWS][NV];
} float_sums;

INLINE vf activation(const uint8_t *x, size_t row, size_t k) {
    return (vf)vu_repeat(x + row * AN_X_BYTES + k * X_SIZE);
}

/* One column of F32 or F16. */
INLINE void add_column(float_sums *sums, an_encoding encoding, const uint8_t *w, const uint8_t *x, size_t k,
                       size_t rows) {
    ADD_OUTER_PRODUCT(sums->at, rows, NV, vf_fma, panel_column(encoding, w, k, index), activation(x, index, k));
}

/* Columns k and k + 1 of BF16, for vector v of each half of the panel. */
INLINE void add_pair(float_sums *sums, size_t v, vu low, vu high, const uint8_t *x, size_t k, size_t rows) {
#ifdef PAIR_DOT
    AN_UNROLL
    for (size_t r = 0; r < rows; r++) {
        vu both = (vu)activation(x, r, k);
        sums->at[r][v] = PAIR_DOT(sums->at[r][v], low, both);
        sums->at[r][NV / 2 + v] = PAIR_DOT(sums->at[r][NV / 2 + v], high, both);
    }
#else
    AN_UNROLL
    for (size_t odd = 0; odd < 2; odd++) {
        vf a = (vf)(odd ? low & 0xFFFF0000 : low << 16);
        vf b = (vf)(odd ? high & 0xFFFF0000 : high << 16);
        AN_UNROLL
        for (size_t r = 0; r < rows; r++) {
            vf one = activation(x, r, k + odd);
            sums->at[r][v] = vf_fma(a, one, sums->at[r][v]);
            sums->at[r][NV / 2 + v] = vf_fma(b, one, sums->at[r][NV / 2 + v]);
        }
    }
#endif
}

/* The high byte of a BF16 weight for each of BF12's 16 codes, in every 16 bytes of the vector. */
INLINE vu high_byte_table(uint8_t base) {
    static const uint32_t steps[16] = {0x03020100, 0x07060504, 0x83828180, 0x87868584, 0x03020100, 0x07060504,
                                       0x83828180, 0x87868584, 0x03020100, 0x07060504, 0x83828180, 0x87868584,
                                       0x03020100, 0x07060504, 0x83828180, 0x87868584};
    return vu_load(steps) + base * 0x01010101U;
}

/* Vector v of one half of the panel, for one of the two pairs in four columns of BF16 or BF12. */
INLINE vu load_pair(an_encoding encoding, const uint8_t *w, vu table, size_t pair, size_t half, size_t v) {
    if (encoding == AN_W_BF16) return vu_load(w + pair * 128 + half * 64 + v * VB);
    vu codes = vu_load(w + 128 + v * VB) >> 4 * pair & 0x0F0F0F0F;
    return vb_zip(vu_load(w + pair * 64 + v * VB), vb_lookup(table, codes), half);
}

INLINE void add_four(float_sums *sums, an_encoding encoding, const uint8_t *w, vu table, const uint8_t *x,
                     size_t rows) {
    if (encoding == AN_W_F32 || encoding == AN_W_F16) {
        AN_UNROLL
        for (size_t k = 0; k < 4; k++) add_column(sums, encoding, w, x, k, rows);
        return;
    }
    AN_UNROLL
    for (size_t i = 0; i < NV; i++) {
        size_t v = i / 2, pair = i % 2;
        add_pair(sums, v, load_pair(encoding, w, table, pair, 0, v), load_pair(encoding, w, table, pair, 1, v), x,
                 2 * pair, rows);
    }
}

/* Whether the next patch lies in the four columns from `column`. */
INLINE bool has_patch(const an_patch *patch, size_t column) { return *patch >> 8 < (column + 4) * AN_PANEL; }

/* Four columns of BF12 to BF16. Patching the weight itself keeps the order of the sum. */
INLINE const an_patch *restore_four(uint8_t *to, const uint8_t *w, vu table, const an_patch *patch, size_t column) {
    AN_UNROLL
    for (size_t i = 0; i < 2 * NV; i++)
        vu_store(to + i * VB, load_pair(AN_W_BF12, w, table, i / NV, i % NV / (NV / 2), i % (NV / 2)));
    for (; has_patch(patch, column); patch++) to[(*patch >> 8) % 128 * 2 + 1] = (uint8_t)*patch;
    return patch;
}

INLINE void load_sums(float_sums *sums, const an_tile *tile, size_t rows) {
    AN_UNROLL
    for (size_t r = 0; r < rows; r++) {
        AN_UNROLL
        for (size_t v = 0; v < NV; v++)
            sums->at[r][v] = tile->first ? vf_all(0) : vf_load(tile->sums + r * tile->sums_stride + v * VL);
    }
}

INLINE void store_sums(const float_sums *sums, const an_tile *tile, size_t rows) {
    float *to = tile->sums;
    size_t stride = tile->sums_stride;
    AN_UNROLL
    for (size_t r = 0; r < rows; r++) {
        AN_UNROLL
        for (size_t v = 0; v < NV; v++) vf_store(to + r * stride + v * VL, sums->at[r][v]);
    }
}

INLINE void dense_gemv_tile(an_tile *tile, an_encoding encoding, size_t rows) {
    size_t step = 4 * an_encoding_bits(encoding) * AN_PANEL / 8;
    size_t column = tile->start;
    const uint8_t *w = tile->w, *x = tile->x;
    const uint8_t *ahead = tile->ahead;
    size_t fetched = 0, ahead_step = tile->ahead_bytes / (DENSE_BLOCK / 4);
    const an_patch *patch = tile->patch;
    vu table = high_byte_table(encoding == AN_W_BF12 ? tile->format->base : 0);
    float_sums sums;
    load_sums(&sums, tile, rows);
    for (size_t end = column + tile->k / 4 * 4; column < end; column += 4, w += step, x += 4 * X_SIZE) {
        prefetch_far(ahead, fetched, step);
        fetched += ahead_step;
        if (encoding == AN_W_BF12 && __builtin_expect(has_patch(patch, column), 0)) {
            _Alignas(64) uint8_t restored[256];
            patch = restore_four(restored, w, table, patch, column);
            add_four(&sums, AN_W_BF16, restored, table, x, rows);
        } else {
            add_four(&sums, encoding, w, table, x, rows);
        }
    }
    if (encoding == AN_W_F32 || encoding == AN_W_F16)
        for (size_t k = 0; k < tile->k % 4; k++) add_column(&sums, encoding, w, x, k, rows);
    store_sums(&sums, tile, rows);
    tile->patch = patch;
}

#define DENSE_GEMV(name, encoding)                                                                                     \
    KERNEL __attribute__((noinline)) void name(an_tile *tile, size_t rows) {                                           \
        FOR_ROWS(rows, FLOAT_ROWS, dense_gemv_tile, tile, encoding);                                                   \
    }

DENSE_GEMV(gemv_bf12, AN_W_BF12)
DENSE_GEMV(gemv_bf16, AN_W_BF16)
#ifndef PAIR_DOT
DENSE_GEMV(gemv_f16, AN_W_F16)
DENSE_GEMV(gemv_f32, AN_W_F32)
#endif

KERNEL void dense_gemv_packed(an_tile *tile, size_t rows) {
    AN_ASSERT(rows >= 1 && rows <= FLOAT_ROWS);
    AN_ASSERT(tile->k <= DENSE_BLOCK);
    AN_ASSERT(tile->k % 4 == 0 || tile->format->encoding == AN_W_F32 || tile->format->encoding == AN_W_F16);
    AN_ASSERT(tile->patch || tile->format->encoding != AN_W_BF12);
    switch (tile->format->encoding) {
#ifndef PAIR_DOT
    case AN_W_F32: gemv_f32(tile, rows); break;
    case AN_W_F16: gemv_f16(tile, rows); break;
#else
    case AN_W_F32:
    case AN_W_F16: AN_ASSERT(false); break;
#endif
    case AN_W_BF16: gemv_bf16(tile, rows); break;
    case AN_W_BF12: gemv_bf12(tile, rows); break;
    case AN_W_Q2:
    case AN_W_Q3:
    case AN_W_Q4:
    case AN_W_Q5:
    case AN_W_Q6:
    case AN_W_Q8: AN_ASSERT(false); break;
    }
}

INLINE void widen_four(uint8_t *to, an_encoding encoding, const uint8_t *w) {
    for (size_t k = 0; k < 4; k++) {
        AN_UNROLL
        for (size_t v = 0; v < NV; v++) vf_store(to + k * 128 + v * VB, panel_column(encoding, w, k, v));
    }
}

KERNEL void dense_unpack(an_tile *tile, uint8_t *to) {
    AN_ASSERT(!an_encoding_is_integer(tile->format->encoding));
    AN_ASSERT(tile->k <= DENSE_BLOCK && tile->k % 4 == 0);
    AN_ASSERT(tile->patch || tile->format->encoding != AN_W_BF12);
    an_encoding encoding = tile->format->encoding;
    size_t step = an_panel_bytes(tile->format, 4), unpacked_step = 4 * X_SIZE * AN_PANEL;
    const uint8_t *w = tile->w;
    if (encoding == UNPACKED_ENCODING) {
        memcpy(to, w, tile->k / 4 * step);
        return;
    }
    const an_patch *patch = tile->patch;
    vu table = high_byte_table(tile->format->base);
    for (size_t column = tile->start, end = column + tile->k; column < end;
         column += 4, w += step, to += unpacked_step) {
        _Alignas(64) uint8_t restored[256];
        if (encoding == AN_W_BF12)
            patch = restore_four(UNPACKED_ENCODING == AN_W_BF16 ? to : restored, w, table, patch, column);
        if (UNPACKED_ENCODING == AN_W_BF16) continue;
        if (encoding == AN_W_F16)
            widen_four(to, AN_W_F16, w);
        else
            widen_four(to, AN_W_BF16, encoding == AN_W_BF12 ? restored : w);
    }
    tile->patch = patch;
}

INLINE void dense_gemm_tile(const an_tile *tile, size_t rows) {
    const uint8_t *w = tile->w, *x = tile->x, *next_rows = x + rows * AN_X_BYTES, *ahead = tile->ahead;
    size_t rounds = tile->k / 4, ahead_step = tile->ahead_bytes / (DENSE_BLOCK / 4);
    float_sums sums;
    load_sums(&sums, tile, rows);
    for (size_t i = 0; i < rounds; i++, w += 4 * X_SIZE * AN_PANEL, x += 4 * X_SIZE) {
        prefetch_near(next_rows, i * rows * 4 * X_SIZE, rows * 4 * X_SIZE);
        prefetch_far(ahead, i * ahead_step, 128);
        add_four(&sums, UNPACKED_ENCODING, w, vu_all(0), x, rows);
    }
    store_sums(&sums, tile, rows);
}

KERNEL void dense_gemm_unpacked(const an_tile *tile, size_t rows) {
    AN_ASSERT(rows >= 1 && rows <= FLOAT_ROWS);
    AN_ASSERT(tile->k <= DENSE_BLOCK && tile->k % 4 == 0);
    FOR_ROWS(rows, FLOAT_ROWS, dense_gemm_tile, tile);
}

KERNEL an_squared_lengths dense_encode(const an_weight_format *format, uint8_t *to, size_t block_stride, const float *x,
                                       size_t count, size_t k) {
    AN_ASSERT(count <= k && k % VL == 0);
    (void)format;
    for (size_t i = 0; i < k; i += VL) {
        vf v = i < count ? vf_load_some(x + i, count - i) : vf_all(0);
        uint8_t *at = to + i / DENSE_BLOCK * block_stride + i % DENSE_BLOCK * X_SIZE;
        if (X_SIZE == 2)
            vu_store_16(at, vf_round_bf16(v) >> 16);
        else
            vf_store(at, v);
    }
    return (an_squared_lengths){0};
}

KERNEL double dense_peak_flops(size_t rounds) {
    enum { CHAINS = 12 };
    volatile float opaque = 0;
    vf sums[CHAINS], factor = vf_all(opaque);
    AN_UNROLL
    for (size_t i = 0; i < CHAINS; i++) sums[i] = vf_all(opaque);
    for (size_t round = 0; round < rounds; round++) {
        AN_UNROLL
        for (size_t i = 0; i < CHAINS; i++)
#ifdef PAIR_DOT
            sums[i] = PAIR_DOT(sums[i], (vu)factor, (vu)factor);
#else
            sums[i] = vf_fma(factor, factor, sums[i]);
#endif
    }
    AN_UNROLL
    for (size_t i = 0; i < CHAINS; i++) opaque = vf_total(sums[i])[0];
    return 2.0 * (double)(rounds * CHAINS * VB) / (double)X_SIZE;
}

const an_matmul_kernels DENSE_NAME = {
    .rows = FLOAT_ROWS,
    .block = DENSE_BLOCK,
    .row_bytes = AN_X_BYTES,
    .encode = dense_encode,
    .gemv_packed = dense_gemv_packed,
    .unpack = dense_unpack,
    .gemm_unpacked = dense_gemm_unpacked,
    .peak_flops = dense_peak_flops,
};
