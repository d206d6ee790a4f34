/* tensor.c: the kernels for programs of any shape, against sums and libm in double precision. */
#include "kernels/check.h"

static float *random_floats(size_t count) {
    float *x = allocate(count * sizeof *x);
    for (size_t i = 0; i < count; i++) x[i] = random_float();
    return x;
}

static bool near(double found, double expected, double size) {
    return found == expected || fabs(found - expected) <= 3e-6 * size || (isnan(found) && isnan(expected));
}

static void check_product(const an_tensor_kernels *t, size_t rows, size_t columns, bool half) {
    enum { RUNS = 3, LENGTH = 7, K = RUNS * LENGTH, ROW = 40 };
    static const ptrdiff_t offsets[RUNS] = {30, 0, 11};
    size_t width = t->width, count = (columns + width - 1) / width * width * K, wrong = 0;
    float *x = random_floats(rows * ROW), *w = random_floats(count), *bias = random_floats(columns),
          *out = random_floats(rows * columns);
    uint16_t *halves = allocate(count * sizeof *halves);
    for (size_t i = 0; i < count; i++) {
        halves[i] = (uint16_t)(random_bits() & 0xBBFF);
        w[i] = (float)decode(AN_W_F16, halves[i]);
    }
    an_tile_product p = {.runs = RUNS,
                         .length = LENGTH,
                         .offsets = offsets,
                         .w = half ? (uint8_t *)halves : (uint8_t *)w,
                         .half = half,
                         .panel_bytes = K * width * (half ? 2 : 4),
                         .columns = columns,
                         .bias = bias};
    for (size_t r = 0; r < rows; r++) {
        p.x[r] = x + r * ROW;
        p.out[r] = out + r * columns;
    }
    t->product(&p, rows);
    for (size_t i = 0; i < rows * columns; i++) {
        size_t n = i % columns;
        double sum = bias[n];
        for (size_t k = 0; k < K; k++)
            sum +=
                (double)p.x[i / columns][offsets[k / LENGTH] + k % LENGTH] * w[(n / width * K + k) * width + n % width];
        wrong += !near(out[i], sum, 4);
    }
    check(wrong == 0, "a product of %zu rows and %zu columns has %zu wrong", rows, columns, wrong);
    free(x);
    free(w);
    free(bias);
    free(out);
    free(halves);
}

static void check_copy(const an_tensor_kernels *t, ptrdiff_t row_stride, ptrdiff_t column_stride) {
    enum { ROWS = 35, COLUMNS = 37 };
    float *from = random_floats((size_t)((ROWS - 1) * row_stride + (COLUMNS - 1) * column_stride + 1)),
          *to = random_floats(ROWS * COLUMNS);
    t->copy(to, COLUMNS, from, row_stride, column_stride, ROWS, COLUMNS);
    size_t wrong = 0;
    for (ptrdiff_t i = 0; i < ROWS * COLUMNS; i++)
        wrong += to[i] != from[i / COLUMNS * row_stride + i % COLUMNS * column_stride];
    check(wrong == 0, "a copy with strides %td and %td has %zu wrong", row_stride, column_stride, wrong);
    free(from);
    free(to);
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double gelu(double x) { return x * erfc(-x / sqrt(2)) / 2; }
static double inverse_root(double x) { return 1 / sqrt(x); }

/* Across the range of fp16, as floats and rounded back. The error in GELU's negative tail is absolute. */
static void check_maps(const an_tensor_kernels *t) {
    static const struct {
        an_map_op op;
        double (*reference)(double);
    } maps[] = {{AN_MAP_EXP, exp},     {AN_MAP_EXP2, exp2}, {AN_MAP_LOG, log},
                {AN_MAP_ERF, erf},     {AN_MAP_TANH, tanh}, {AN_MAP_SIGMOID, sigmoid},
                {AN_MAP_GELU, gelu},   {AN_MAP_SQRT, sqrt}, {AN_MAP_RSQRT, inverse_root},
                {AN_MAP_FLOOR, floor}, {AN_MAP_CEIL, ceil}, {AN_MAP_ROUND, rint},
                {AN_MAP_ABS, fabs}};
    enum { COUNT = 0x10000 / 7 };
    float *x = random_floats(COUNT), *out = random_floats(COUNT), *rounded = random_floats(COUNT);
    for (size_t i = 0; i < COUNT; i++) x[i] = (float)decode(AN_W_F16, (uint32_t)i * 7);
    for (size_t m = 0; m < sizeof maps / sizeof *maps; m++) {
        t->map(maps[m].op, out, (an_map_input[3]){{x, false}}, COUNT, false);
        t->map(maps[m].op, rounded, (an_map_input[3]){{x, false}}, COUNT, true);
        size_t wrong = 0;
        for (size_t i = 0; i < COUNT; i++) {
            double expected = (float)maps[m].reference(x[i]);
            wrong += !near(out[i], expected,
                           isfinite(expected) ? fabs(expected) + (maps[m].op == AN_MAP_GELU ? 0.1 : 0.01) : 0);
            wrong += !near(rounded[i], decode(AN_W_F16, an_float_to_half(out[i])), 0);
        }
        check(wrong == 0, "the map %d has %zu wrong", maps[m].op, wrong);
    }
    free(x);
    free(out);
    free(rounded);
}

static void check_normalising(const an_tensor_kernels *t, size_t count) {
    float *x = random_floats(count), *gamma = random_floats(count), *soft = random_floats(count),
          *normal = random_floats(count);
    t->softmax(soft, x, count, false, (an_pace){0});
    t->layer_norm(normal, x, gamma, gamma, 0.5F, count, false, (an_pace){0});
    double total = 0, mean = 0, variance = 0;
    for (size_t i = 0; i < count; i++) {
        total += exp((double)x[i]);
        mean += x[i] / (double)count;
    }
    for (size_t i = 0; i < count; i++) variance += pow(x[i] - mean, 2) / (double)count;
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++)
        wrong += !near(soft[i], exp((double)x[i]) / total, soft[i]) +
                 !near(normal[i], ((x[i] - mean) / sqrt(variance + 0.5) + 1) * gamma[i], 4);
    check(wrong == 0, "normalising %zu elements has %zu wrong", count, wrong);
    free(x);
    free(gamma);
    free(soft);
    free(normal);
}

/* A 3x3 kernel whose one weight, a 1, is in its corner has the planes u * u for u = (1, 1/2, 1/2, 0). */
static void check_windows(const an_tensor_kernels *t) {
    enum { C = 21 };
    static const float u[4] = {1, 0.5F, 0.5F, 0};
    float *image = random_floats(16 * C), *planes = random_floats(16 * C), *out = random_floats(5 * C);
    const float *pixels[16];
    for (size_t i = 0; i < 16; i++) pixels[i] = image + i * C;
    t->winograd_input(planes, C, pixels, C);
    for (size_t i = 0; i < 16 * C; i++) planes[i] *= u[i / C / 4] * u[i / C % 4];
    t->winograd_output((float *[]){out, out + C, out + 2 * C, out + 3 * C}, planes, C, NULL, C, false);
    size_t wrong = 0;
    for (size_t i = 0; i < 4 * C; i++) wrong += !near(out[i], pixels[i / C / 2 * 4 + i / C % 2][i % C], 4);
    for (an_taps_op op = AN_TAPS_MAX; op <= AN_TAPS_WEIGHTED; op++) {
        an_taps taps = {.op = op,
                        .x = image,
                        .w = planes,
                        .count = {1, 2, 1},
                        .x_step = {0, 4 * C},
                        .w_step = {0, C},
                        .channels = C,
                        .factor = 0.5F,
                        .bias = image};
        t->taps(out + 4 * C, &taps);
        for (size_t c = 0; c < C; c++) {
            double a = image[c], b = image[4 * C + c];
            double reduced[] = {[AN_TAPS_MAX] = fmax(a, b),
                                [AN_TAPS_SUM] = a + b,
                                [AN_TAPS_WEIGHTED] = a * planes[c] + b * planes[C + c]};
            wrong += !near(out[4 * C + c], a + reduced[op] / 2, 8);
        }
    }
    check(wrong == 0, "windows have %zu wrong", wrong);
    free(image);
    free(planes);
    free(out);
}

void test_tensor(const an_kernels *set) {
    const an_tensor_kernels *t = set->tensor;
    for (size_t rows = 1; rows <= AN_PRODUCT_ROWS; rows++) {
        check_product(t, rows, 5 * t->width + rows - 1, true);
        check_product(t, rows, 5 * t->width + rows - 1, false);
    }
    check_copy(t, 40, 1);
    check_copy(t, 1, 40);
    check_copy(t, 3, 0);
    check_copy(t, 2, 90);
    check_maps(t);
    for (size_t count = 1; count < 3000; count = 3 * count + 1) check_normalising(t, count);
    check_windows(t);
}
