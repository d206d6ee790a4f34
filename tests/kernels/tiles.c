#include "kernels/check.h"

void multiply(const an_kernels *set, const an_weight_format *format, const uint8_t *panel, const an_patch *patches,
              const float *x, size_t rows, size_t k, size_t height, bool unpack, float *out) {
    const an_matmul_kernels *family = an_matmul_for(set, format->encoding);
    size_t blocks = (k + family->block - 1) / family->block, block_stride = rows * family->row_bytes;
    uint8_t *encoded = allocate(blocks * block_stride), *unpacked = allocate(AN_UNPACKED_BYTES);
    for (size_t row = 0; row < rows; row++)
        family->encode(format, encoded + row * family->row_bytes, block_stride, x + row * k, k, k);
    for (size_t row = 0; row < rows; row += height) {
        an_tile tile = {.format = format, .sums = out + row * AN_PANEL, .sums_stride = AN_PANEL, .patch = patches};
        size_t count = rows - row < height ? rows - row : height;
        for (size_t block = 0; block < blocks; block++) {
            tile.start = block * family->block;
            tile.k = k - tile.start < family->block ? k - tile.start : family->block;
            tile.first = block == 0;
            tile.w = panel + an_panel_bytes(format, tile.start);
            tile.ahead = tile.w;
            tile.x = encoded + block * block_stride + row * family->row_bytes;
            if (unpack) {
                family->unpack(&tile, unpacked);
                tile.w = unpacked;
                family->gemm_unpacked(&tile, count);
            } else {
                family->gemv_packed(&tile, count);
            }
        }
    }
    free(encoded);
    free(unpacked);
}

void check_every_tile(const an_kernels *set, const an_weight_format *format, const uint8_t *panel,
                      const an_patch *patches, const float *x, size_t rows, size_t k, const float *expected) {
    uint32_t *out = allocate(rows * AN_PANEL * sizeof *out);
    for (size_t height = 1; height <= an_matmul_for(set, format->encoding)->rows; height++)
        for (int unpack = 0; unpack < 2; unpack++) {
            size_t some = height + 1 < rows ? height + 1 : rows;
            memset(out, 0xFF, rows * AN_PANEL * sizeof *out);
            multiply(set, format, panel, patches, x, some, k, height, unpack, (float *)out);
            check(memcmp(out, expected, some * AN_PANEL * sizeof *out) == 0,
                  "encoding %d, k %zu: %s tiles of %zu rows give other bits", format->encoding, k,
                  unpack ? "unpacked" : "packed", height);
        }
    free(out);
}
