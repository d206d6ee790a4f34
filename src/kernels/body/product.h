/* product.h: rows of floats, wherever they lie, times panels of weights. Part of tensor.h. */
#include "kernels/body/outer_product.h"

/* Six rows of sums and one row of weights fill the registers. */
#if VB == 64 || defined(__aarch64__)
#define PANEL_VECTORS ((size_t)4)
#else
#define PANEL_VECTORS ((size_t)2)
#endif
#define PANEL_WIDTH (PANEL_VECTORS * VL)
/* Eight sums in flight hide a multiply-add's latency, so few rows take several panels at once. */
enum { IN_FLIGHT = 8 };

typedef struct {
    vf at[AN_PRODUCT_ROWS][IN_FLIGHT];
} product_sums;

INLINE vf product_weights(const uint8_t *w, size_t panel_bytes, bool half, size_t v) {
    return vf_load_as(half ? AN_W_F16 : AN_W_F32, w + v / PANEL_VECTORS * panel_bytes, v % PANEL_VECTORS);
}

/* One k. */
INLINE void product_step(product_sums *sums, const uint8_t *w, size_t panel_bytes, bool half, const float *const *x,
                         ptrdiff_t k, size_t vectors, size_t rows) {
    ADD_OUTER_PRODUCT(sums->at, rows, vectors, vf_fma, product_weights(w, panel_bytes, half, index),
                      vf_all(x[index][k]));
}

INLINE void product_tile(const an_tile_product *p, size_t column, bool half, size_t vectors, size_t rows) {
    size_t step = PANEL_WIDTH * (half ? 2 : 4);
    size_t panel_bytes = p->panel_bytes, fetched = 0, ahead_step = p->ahead_step;
    const uint8_t *w = p->w + column / PANEL_WIDTH * panel_bytes, *ahead = p->ahead;
    const float *x[AN_PRODUCT_ROWS];
    product_sums sums;
    AN_UNROLL
    for (size_t r = 0; r < rows; r++) {
        x[r] = p->x[r];
        AN_UNROLL
        for (size_t v = 0; v < vectors; v++) sums.at[r][v] = p->bias ? vf_load(p->bias + column + v * VL) : vf_all(0);
    }
    for (size_t run = 0; run < p->runs; run++) {
        ptrdiff_t k = p->offsets[run], end = k + (ptrdiff_t)p->length;
        for (; k + 4 <= end; k += 4, w += 4 * step, fetched += ahead_step) {
            if (!half) prefetch_far(ahead, fetched, 1);
            AN_UNROLL
            for (size_t i = 0; i < 4; i++)
                product_step(&sums, w + i * step, panel_bytes, half, x, k + (ptrdiff_t)i, vectors, rows);
        }
        for (; k < end; k++, w += step) product_step(&sums, w, panel_bytes, half, x, k, vectors, rows);
    }
    bool round = p->round;
    AN_UNROLL
    for (size_t r = 0; r < rows; r++) {
        float *out = p->out[r] + column;
        AN_UNROLL
        for (size_t v = 0; v < vectors; v++) vf_store_rounded(out + v * VL, sums.at[r][v], VL, round);
    }
}

INLINE void product_panels(const an_tile_product *p, bool half, size_t rows) {
    size_t together = (IN_FLIGHT + rows * PANEL_VECTORS - 1) / (rows * PANEL_VECTORS);
    size_t column = 0;
    /* Several panels at a time while that many remain, and then one at a time. */
    for (; together > 1 && column + together * PANEL_WIDTH <= p->columns; column += together * PANEL_WIDTH)
        product_tile(p, column, half, together * PANEL_VECTORS, rows);
    for (; column + PANEL_WIDTH <= p->columns; column += PANEL_WIDTH)
        product_tile(p, column, half, PANEL_VECTORS, rows);
}

#define WHOLE_PANELS(name, half)                                                                                       \
    KERNEL __attribute__((noinline)) void name(const an_tile_product *p, size_t rows) {                                \
        FOR_ROWS(rows, AN_PRODUCT_ROWS, product_panels, p, half);                                                      \
    }

WHOLE_PANELS(whole_f16_panels, true)
WHOLE_PANELS(whole_f32_panels, false)

/* The last panel, if the result has only a part of it, goes through memory of a whole panel's width. */
KERNEL void product_edge(const an_tile_product *p, size_t rows) {
    size_t column = p->columns / PANEL_WIDTH * PANEL_WIDTH;
    size_t bytes = (p->columns - column) * sizeof(float);
    float bias[PANEL_WIDTH] = {0}, out[AN_PRODUCT_ROWS][PANEL_WIDTH];
    if (p->bias) memcpy(bias, p->bias + column, bytes);
    an_tile_product edge = *p;
    edge.w += column / PANEL_WIDTH * p->panel_bytes;
    edge.columns = PANEL_WIDTH;
    edge.bias = bias;
    for (size_t r = 0; r < rows; r++) edge.out[r] = out[r];
    (p->half ? whole_f16_panels : whole_f32_panels)(&edge, rows);
    for (size_t r = 0; r < rows; r++) memcpy(p->out[r] + column, out[r], bytes);
}

KERNEL void tensor_product(const an_tile_product *p, size_t rows) {
    AN_ASSERT(rows >= 1 && rows <= AN_PRODUCT_ROWS);
    (p->half ? whole_f16_panels : whole_f32_panels)(p, rows);
    if (p->columns % PANEL_WIDTH) product_edge(p, rows);
}
