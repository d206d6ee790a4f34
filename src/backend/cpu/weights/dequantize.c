#include "backend/cpu/weights/dequantize.h"

#include "base/assert.h"

enum { STEP = 4 }; /* columns whose codes share a 32-bit word, a byte each */

/* One group of a panel. weight = scale * code + bias */
typedef struct {
    float scales[AN_PANEL], biases[AN_PANEL];
    const uint8_t *units;
    size_t bits;
} group;

static void read_scales(const an_kernels *kernels, an_encoding type, const uint8_t *from, float to[AN_PANEL]) {
    if (type == AN_W_F16) {
        kernels->tensor->from_half(to, from, AN_PANEL);
    } else if (type == AN_W_BF16) {
        for (size_t n = 0; n < AN_PANEL; n++) {
            uint16_t high;
            memcpy(&high, from + 2 * n, sizeof high);
            memcpy(to + n, &(uint32_t){(uint32_t)high << 16}, sizeof *to);
        }
    } else {
        memcpy(to, from, AN_PANEL * sizeof *to);
    }
}

static void read_group(const an_kernels *kernels, const an_matrix *matrix, size_t panel, size_t column, group *out) {
    const an_weight_format *format = &matrix->format;
    AN_ASSERT(an_encoding_is_integer(format->encoding) && !format->rotated && column < matrix->k);
    const uint8_t *header = an_panel_weights(matrix, panel) + an_panel_bytes(format, column & ~(format->group - 1));
    out->units = header + an_group_header(format);
    out->bits = an_encoding_bits(format->encoding);
    read_scales(kernels, format->scale_type, header, out->scales);
    if (format->affine) {
        read_scales(kernels, format->scale_type, header + an_scale_bytes(format), out->biases);
        return;
    }
    float zero = (float)(1 << (out->bits - 1));
    for (size_t n = 0; n < AN_PANEL; n++) out->biases[n] = -zero * out->scales[n];
}

/* Gathers the step that holds the group's column k from its planes. */
static inline void read_step(const group *g, size_t k, uint32_t codes[AN_PANEL]) {
    const size_t row_bytes = AN_PANEL * sizeof *codes;
    const uint8_t *unit = g->units + k / AN_UNIT * g->bits * row_bytes;
    uint32_t done = 0;
    for (uint32_t plane = 8; plane; plane /= 2) {
        if (!(g->bits & plane)) continue;
        uint32_t bit = (uint32_t)(k % AN_UNIT / STEP) * plane;
        uint32_t mask = ((1U << plane) - 1) * 0x01010101U;
        const uint8_t *row = unit + (done + bit / 8) * row_bytes;
        for (size_t n = 0; n < AN_PANEL; n++) {
            uint32_t word;
            memcpy(&word, row + n * sizeof word, sizeof word);
            word = word >> bit % 8 & mask;
            codes[n] = done ? codes[n] | word << done : word;
        }
        done += plane;
    }
}

static inline float weight_of(const group *g, const uint32_t *codes, size_t n, uint32_t column) {
    return g->scales[n] * (float)(int32_t)(codes[n] >> 8 * column & 0xFF) + g->biases[n];
}

void an_dequantize_column(const an_kernels *kernels, const an_matrix *matrix, size_t panel, size_t column,
                          float to[AN_PANEL]) {
    group g;
    uint32_t codes[AN_PANEL] = {0};
    read_group(kernels, matrix, panel, column, &g);
    read_step(&g, column & (matrix->format.group - 1), codes);
    for (size_t n = 0; n < AN_PANEL; n++) to[n] = weight_of(&g, codes, n, column % STEP);
}

void an_dequantize_columns(const an_kernels *kernels, const an_matrix *matrix, size_t panel, size_t start, size_t count,
                           float *to) {
    AN_ASSERT(start % AN_UNIT == 0 && count % AN_UNIT == 0);
    group g;
    uint32_t codes[AN_PANEL] = {0};
    read_group(kernels, matrix, panel, start, &g);
    for (size_t k = 0; k < count; k += STEP) {
        size_t within = (start + k) & (matrix->format.group - 1);
        if (k && !within) read_group(kernels, matrix, panel, start + k, &g);
        read_step(&g, within, codes);
        float *out = to + k * AN_PANEL;
        for (size_t n = 0; n < AN_PANEL; n++)
            for (uint32_t i = 0; i < STEP; i++) out[(size_t)i * AN_PANEL + n] = weight_of(&g, codes, n, i);
    }
}
