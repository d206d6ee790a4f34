#include "kernels/check.h"

enum { ROWS = 13 };

static size_t size_of(an_encoding type) { return type == AN_W_F32 ? 4 : 2; }

static uint32_t weight_bits(an_encoding type, const uint8_t *weights, size_t i) {
    uint32_t bits = 0;
    memcpy(&bits, weights + i * size_of(type), size_of(type));
    return bits;
}

/* With zeros, subnormals and far outliers among them. */
static uint8_t *random_weights(an_encoding type, size_t k) {
    uint8_t *weights = allocate(AN_PANEL * k * size_of(type));
    for (size_t i = 0; i < AN_PANEL * k; i++) {
        uint32_t kind = random_bits() % 400, bits;
        float number = kind == 0 ? 0 : random_float() * (kind == 1 ? 3000.0F : 0.02F);
        memcpy(&bits, &number, sizeof bits);
        if (type != AN_W_F32) bits = type == AN_W_F16 ? an_float_to_half(number) : bits >> 16;
        if (kind == 2) bits = 5;
        memcpy(weights + i * size_of(type), &bits, size_of(type));
    }
    return weights;
}

static uint8_t *pack(const an_kernels *set, an_encoding type, const uint8_t *weights, size_t k) {
    uint8_t *panel = allocate(AN_PANEL * k * size_of(type));
    set->pack->interleave(panel, weights, k * size_of(type), k * size_of(type) / 4);
    if (type == AN_W_F16) set->pack->split_pairs(panel, k);
    return panel;
}

static void check_lookup(const an_weight_format *format, const uint8_t *panel, const an_patch *patches,
                         an_encoding type, const uint8_t *weights, size_t k) {
    float *row = allocate(k * sizeof *row);
    size_t wrong = 0;
    for (size_t n = 0; n < AN_PANEL; n++) {
        an_panel_row(format, panel, patches, n, k, row);
        for (size_t i = 0; i < k; i++) {
            double exact = decode(type, weight_bits(type, weights, n * k + i));
            wrong += isnan(exact) ? !isnan(row[i]) : row[i] != exact || !signbit(row[i]) != !signbit(exact);
        }
    }
    check(wrong == 0, "encoding %d, k %zu: %zu weights changed in packing", format->encoding, k, wrong);
    free(row);
}

static void check_sums(const float *out, an_encoding type, const uint8_t *weights, const float *x, size_t rows,
                       size_t stride, size_t k, bool rounded) {
    size_t wrong = 0;
    for (size_t i = 0; i < rows * AN_PANEL; i++) {
        double sum = 0, size = 0;
        for (size_t j = 0; j < k; j++) {
            float input = x[i / AN_PANEL * stride + j];
            double term = decode(type, weight_bits(type, weights, i % AN_PANEL * stride + j)) *
                          (rounded ? decode(AN_W_BF16, nearest_bf16(input)) : input);
            sum += term;
            size += fabs(term);
        }
        wrong += !(fabs(out[i] - sum) <= 4e-6 * size + 1e-30);
    }
    check(wrong == 0, "encoding %d, k %zu: %zu sums are wrong", type, k, wrong);
}

static uint8_t *shrink(const an_kernels *set, const an_weight_format *format, const uint8_t *panel, size_t k,
                       an_patch **patches) {
    uint8_t *small = allocate(an_panel_bytes(format, k));
    *patches = allocate((AN_PANEL * k + 1) * sizeof **patches);
    set->pack->shrink(small, panel, k, format->base, *patches);
    return small;
}

static void check_12_bits(const an_kernels *set, const uint8_t *weights, const uint8_t *panel, const float *x, size_t k,
                          const float *expected) {
    size_t outside;
    an_weight_format format = {.encoding = AN_W_BF12,
                               .base = an_bf12_choose_base((const uint16_t *)weights, AN_PANEL * k, &outside)};
    check(outside < AN_PANEL * k / 50, "the window misses %zu weights", outside);
    /* The second window holds almost nothing, so that every weight is a patch. */
    const uint8_t bases[] = {format.base, 3};
    for (size_t i = 0; i < sizeof bases; i++) {
        format.base = bases[i];
        an_patch *patches;
        uint8_t *small = shrink(set, &format, panel, k, &patches);
        check_lookup(&format, small, patches, AN_W_BF16, weights, k);
        check_every_tile(set, &format, small, patches, x, ROWS, k, expected);
        free(small);
        free(patches);
    }
}

static void check_type(const an_kernels *set, an_encoding type, size_t k) {
    an_weight_format format = {.encoding = type};
    uint8_t *weights = random_weights(type, k), *panel = pack(set, type, weights, k);
    float *x = allocate(ROWS * k * sizeof *x), out[ROWS * AN_PANEL];
    for (size_t i = 0; i < ROWS * k; i++) x[i] = random_float();
    check_lookup(&format, panel, NULL, type, weights, k);
    multiply(set, &format, panel, NULL, x, ROWS, k, 1, false, out);
    check_sums(out, type, weights, x, ROWS, k, k, an_matmul_for(set, type) != set->floats);
    check_every_tile(set, &format, panel, NULL, x, ROWS, k, out);
    if (type == AN_W_BF16) check_12_bits(set, weights, panel, x, k, out);
    /* Attention multiplies by any number of positions. */
    if (type == AN_W_F16)
        for (size_t width = 1; width < 8; width++) {
            an_tile tile = {.format = &format, .w = panel, .x = (uint8_t *)x, .sums = out, .k = width, .first = true};
            set->floats->gemv_packed(&tile, 1);
            check_sums(out, type, weights, x, 1, k, width, false);
        }
    free(weights);
    free(panel);
    free(x);
}

static void check_every_bf16_survives(const an_kernels *set) {
    size_t k = 0x10000 / AN_PANEL;
    uint16_t *weights = allocate(0x10000 * sizeof *weights);
    for (size_t i = 0; i < 0x10000; i++) weights[i] = (uint16_t)(i * 40503);
    an_weight_format format = {.encoding = AN_W_BF12, .base = 120};
    an_patch *patches;
    uint8_t *panel = pack(set, AN_W_BF16, (uint8_t *)weights, k), *small = shrink(set, &format, panel, k, &patches);
    check_lookup(&format, small, patches, AN_W_BF16, (uint8_t *)weights, k);
    free(weights);
    free(panel);
    free(small);
    free(patches);
}

void test_dense(const an_kernels *set) {
    static const size_t widths[] = {32, 128, 288};
    for (an_encoding type = AN_W_F32; type <= AN_W_BF16; type++)
        for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) check_type(set, type, widths[i]);
    check_every_bf16_survives(set);
}
