#include "backend/cpu/weights/multiply.h"

#include "base/assert.h"

enum { MOST_PACKED_TILES = 2 };

/* The bytes of one row in one block. */
static size_t block_row_bytes(const an_matmul_kernels *family, const an_matrix *matrix) {
    return an_encoded_rows(&matrix->format, 1) * family->row_bytes;
}

size_t an_gemm_row_bytes(const an_kernels *kernels, const an_matrix *matrix) {
    const an_matmul_kernels *family = an_matmul_for(kernels, matrix->format.encoding);
    return an_ceil_div(matrix->k, family->block) * block_row_bytes(family, matrix);
}

an_squares an_gemm_encode_row(const an_gemm_input *x, const an_matrix *matrix, size_t row, const float *values) {
    AN_ASSERT(row < x->rows);
    const an_matmul_kernels *family = an_matmul_for(x->kernels, matrix->format.encoding);
    size_t row_bytes = block_row_bytes(family, matrix);
    return family->encode(&matrix->format, x->encoded + row * row_bytes, x->rows * row_bytes, values, matrix->inputs,
                          matrix->k);
}

/* Rows in tiles of nearly equal height. */
typedef struct {
    size_t count, height, taller;
} tiling;

/* The tiles share the fetching of the next block, so that memory is busy for as long as they are. */
static void multiply_tiles(const an_matmul_kernels *family, an_tile *block, tiling tiles, uint8_t *unpacked) {
    bool packed = tiles.count <= MOST_PACKED_TILES;
    an_tile tile = *block;
    if (!packed) {
        family->unpack(block, unpacked);
        tile.w = unpacked;
    }
    const an_patch *first_patch = tile.patch;
    size_t share = tile.ahead_bytes * tile.k / family->block;
    for (size_t i = 0; i < tiles.count; i++) {
        size_t rows = tiles.height + (i < tiles.taller);
        tile.patch = first_patch;
        if (packed)
            family->gemv_packed(&tile, rows);
        else
            family->gemm_unpacked(&tile, rows);
        tile.x += rows * family->row_bytes;
        tile.sums += rows * AN_PANEL;
        tile.ahead += share;
    }
    if (packed) block->patch = tile.patch;
}

static void multiply_blocks(const an_gemm_input *x, const an_matrix *matrix, size_t panel, uint8_t *unpacked,
                            float *sums) {
    const an_matmul_kernels *family = an_matmul_for(x->kernels, matrix->format.encoding);
    size_t rows = an_encoded_rows(&matrix->format, x->rows);
    size_t block_bytes = an_panel_bytes(&matrix->format, family->block);
    tiling tiles = {1, rows, 0};
    if (rows > family->rows) {
        size_t count = an_ceil_div(rows, family->rows);
        tiles = (tiling){count, rows / count, rows % count};
    }
    an_tile tile = {.format = &matrix->format,
                    .w = an_panel_weights(matrix, panel),
                    .x = x->encoded,
                    .sums = sums,
                    .sums_stride = AN_PANEL,
                    .patch = an_panel_patches(matrix, panel),
                    .ahead_bytes = block_bytes / tiles.count};
    for (; tile.start < matrix->k;
         tile.start += family->block, tile.w += block_bytes, tile.x += rows * family->row_bytes) {
        tile.k = an_min(family->block, matrix->k - tile.start);
        tile.first = tile.start == 0;
        tile.ahead = tile.w + (tiles.count == 1 ? AN_PREFETCH : an_max(AN_PREFETCH, block_bytes));
        if (tiles.count == 1)
            family->gemv_packed(&tile, rows);
        else
            multiply_tiles(family, &tile, tiles, unpacked);
    }
}

void an_gemm_panel(const an_gemm_input *x, const an_matrix *matrix, size_t panel, uint8_t *unpacked, float *sums) {
    AN_ASSERT(x->rows > 0 && panel < matrix->panels);
    multiply_blocks(x, matrix, panel, unpacked, sums);
    if (!matrix->format.split) return;
    for (size_t at = 0; at < x->rows * AN_PANEL; at += AN_PANEL)
        x->kernels->row->add(sums + at, sums + 2 * at, sums + 2 * at + AN_PANEL, AN_PANEL);
}
