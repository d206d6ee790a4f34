#include "backend/cpu/weights/multiply.h"

#include "backend/cpu/weights/dequantize.h"
#include "base/assert.h"

/* Up to this many tiles multiply straight from the packed weights. an_gemm_panel_floats allows more of F16, which costs
 * little to widen. */
enum { MOST_PACKED_TILES = 2, MOST_F16_TILES = 6 };

/* The bytes of one row in one block. */
static size_t block_row_bytes(const an_matmul_kernels *family, const an_matrix *matrix) {
    return an_encoded_rows(&matrix->format, 1) * family->row_bytes;
}

size_t an_gemm_row_bytes(const an_kernels *kernels, const an_matrix *matrix) {
    const an_matmul_kernels *family = an_matmul_for(kernels, matrix->format.encoding);
    return an_ceil_div(matrix->k, family->block) * block_row_bytes(family, matrix);
}

an_squared_lengths an_gemm_encode_row(const an_gemm_input *x, const an_matrix *matrix, size_t row,
                                      const float *values) {
    AN_ASSERT(row < x->rows);
    const an_matmul_kernels *family = an_matmul_for(x->kernels, matrix->format.encoding);
    size_t row_bytes = block_row_bytes(family, matrix);
    return family->encode(&matrix->format, x->encoded + row * row_bytes, x->rows * row_bytes, values, matrix->inputs,
                          matrix->k);
}

/* One panel's product, as it goes from block to block. */
typedef struct {
    const an_matmul_kernels *family;
    size_t tiles; /* of rows; the first `taller` have one row more than `height` */
    size_t height, taller;
    size_t most_packed;
    uint8_t *unpacked;
    const float *bias; /* what the sums begin from, or NULL for zeros */
} product;

static product start_product(const an_matmul_kernels *family, size_t rows, uint8_t *unpacked, const float *bias) {
    product p = {.family = family,
                 .tiles = 1,
                 .height = rows,
                 .most_packed = MOST_PACKED_TILES,
                 .unpacked = unpacked,
                 .bias = bias};
    if (rows <= family->rows) return p;
    p.tiles = an_ceil_div(rows, family->rows);
    p.height = rows / p.tiles;
    p.taller = rows % p.tiles;
    return p;
}

static size_t tile_height(const product *p, size_t tile) { return p->height + (tile < p->taller); }

static void set_sums(float *sums, size_t stride, size_t rows, const float *bias) {
    for (size_t row = 0; row < rows; row++) memcpy(sums + row * stride, bias, sizeof(float[AN_PANEL]));
}

/* The tiles share the fetching of the next block, so that memory is busy for as long as they are. Each one's sums are
 * set a tile early, so that those stores pass while the one before it multiplies. */
static void multiply_tiles(const product *p, an_tile *block) {
    const an_matmul_kernels *family = p->family;
    an_encoding encoding = block->format->encoding;
    bool packed = p->tiles <= p->most_packed;
    bool sets_sums = p->bias && block->start == 0;
    an_tile tile = *block;
    /* F32 is already in the form that unpacking gives. */
    if (!packed && encoding != AN_W_F32) {
        family->unpack(block, p->unpacked);
        tile.w = p->unpacked;
    }
    const an_patch *first_patch = tile.patch;
    size_t share = tile.ahead_bytes * tile.k / family->block;
    if (sets_sums) set_sums(tile.sums, tile.sums_stride, tile_height(p, 0), p->bias);
    for (size_t i = 0; i < p->tiles; i++) {
        size_t rows = tile_height(p, i);
        float *next_sums = tile.sums + rows * tile.sums_stride;
        if (sets_sums && i + 1 < p->tiles) set_sums(next_sums, tile.sums_stride, tile_height(p, i + 1), p->bias);
        tile.patch = first_patch;
        if (packed)
            family->gemv_packed(&tile, rows);
        else
            family->gemm_unpacked(&tile, rows);
        tile.x += rows * family->row_bytes;
        tile.sums = next_sums;
        tile.ahead += share;
    }
    if (packed) block->patch = tile.patch;
}

static void multiply_blocks(const an_gemm_input *x, const an_matrix *matrix, size_t panel, uint8_t *unpacked,
                            const an_gemm_sums *sums, size_t most_packed) {
    const an_matmul_kernels *family = an_matmul_for(x->kernels, matrix->format.encoding);
    size_t rows = an_encoded_rows(&matrix->format, x->rows);
    size_t block_bytes = an_panel_bytes(&matrix->format, family->block);
    product p = start_product(family, rows, unpacked, sums->bias);
    p.most_packed = most_packed;
    an_tile tile = {.format = &matrix->format,
                    .w = an_panel_weights(matrix, panel),
                    .x = x->encoded,
                    .sums = sums->at,
                    .sums_stride = sums->stride,
                    .patch = an_panel_patches(matrix, panel),
                    .ahead_bytes = block_bytes / p.tiles};
    for (; tile.start < matrix->k; tile.start += family->block) {
        tile.k = an_min(family->block, matrix->k - tile.start);
        tile.first = tile.start == 0 && !p.bias;
        tile.ahead = tile.w + (p.tiles == 1 ? AN_PREFETCH : an_max(AN_PREFETCH, block_bytes));
        if (p.tiles == 1 && !p.bias)
            family->gemv_packed(&tile, rows);
        else
            multiply_tiles(&p, &tile);
        tile.w += block_bytes;
        tile.x += rows * family->row_bytes;
    }
}

static void multiply_dequantized(const an_gemm_input *x, const an_matrix *matrix, size_t panel, uint8_t *unpacked,
                                 const an_gemm_sums *sums) {
    static const an_weight_format f32 = {.encoding = AN_W_F32};
    const an_matmul_kernels *family = x->kernels->floats;
    AN_ASSERT(an_panel_bytes(&f32, family->block) <= AN_UNPACKED_BYTES);
    size_t k = an_round_up(matrix->inputs, AN_UNIT);
    product p = start_product(family, x->rows, unpacked, sums->bias);
    an_tile tile = {.format = &f32,
                    .w = unpacked,
                    .x = x->encoded,
                    .sums = sums->at,
                    .sums_stride = sums->stride,
                    .ahead_bytes = matrix->stride * family->block / matrix->k / p.tiles};
    for (; tile.start < k; tile.start += family->block) {
        tile.k = an_min(family->block, k - tile.start);
        tile.first = tile.start == 0 && !p.bias;
        tile.ahead = an_panel_weights(matrix, panel) + an_panel_bytes(&matrix->format, tile.start + tile.k);
        an_dequantize_columns(x->kernels, matrix, panel, tile.start, tile.k, (float *)unpacked);
        multiply_tiles(&p, &tile);
        tile.x += x->rows * family->row_bytes;
    }
}

void an_gemm_panel(const an_gemm_input *x, const an_matrix *matrix, size_t panel, uint8_t *unpacked, float *sums) {
    AN_ASSERT(x->rows > 0 && panel < matrix->panels);
    multiply_blocks(x, matrix, panel, unpacked, &(an_gemm_sums){.at = sums, .stride = AN_PANEL}, MOST_PACKED_TILES);
    if (!matrix->format.split) return;
    for (size_t at = 0; at < x->rows * AN_PANEL; at += AN_PANEL)
        x->kernels->row->add(sums + at, sums + 2 * at, sums + 2 * at + AN_PANEL, AN_PANEL);
}

void an_gemm_panel_floats(const an_gemm_input *x, const an_matrix *matrix, size_t panel, uint8_t *unpacked,
                          const an_gemm_sums *sums) {
    AN_ASSERT(x->rows > 0 && panel < matrix->panels && sums->stride >= AN_PANEL);
    if (an_encoding_is_integer(matrix->format.encoding))
        multiply_dequantized(x, matrix, panel, unpacked, sums);
    else
        multiply_blocks(x, matrix, panel, unpacked, sums,
                        matrix->format.encoding == AN_W_F16 ? MOST_F16_TILES : MOST_PACKED_TILES);
}
