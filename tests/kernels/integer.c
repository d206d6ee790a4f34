#include "kernels/check.h"

enum { ROWS = 13, K = 640 };

typedef struct {
    double weights[AN_PANEL][K];
    float x[ROWS][K], out[ROWS][AN_PANEL];
} problem;

/* Random codes by way of a bit stream, as a quantised folder holds them. Output 0 has only the largest. */
static void random_codes(const an_kernels *set, size_t bits, uint8_t codes[AN_PANEL * K], uint8_t *steps) {
    uint8_t *stream = allocate(AN_PANEL * K * bits / 8), *spread = allocate(AN_PANEL * K);
    for (size_t i = 0; i < AN_PANEL * K; i++) {
        codes[i] = (uint8_t)((i < K ? ~0U : i < 2 * K ? 0 : random_bits()) & ((1U << bits) - 1));
        for (size_t bit = 0; bit < bits; bit++)
            stream[(i * bits + bit) / 8] |= (uint8_t)((codes[i] >> bit & 1) << (i * bits + bit) % 8);
    }
    an_codes_unpack(spread, stream, bits, AN_PANEL * K);
    set->pack->interleave(steps, spread, K, K / 4);
    free(stream);
    free(spread);
}

static double put_scale(an_encoding type, uint8_t *array, size_t i) {
    float number = random_float() * 0.01F;
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    if (type != AN_W_F32) bits = type == AN_W_F16 ? an_float_to_half(number) : bits >> 16;
    size_t size = an_encoding_bits(type) / 8;
    memcpy(array + i * size, &bits, size);
    return decode(type, bits);
}

static uint8_t *random_panel(const an_kernels *set, const an_weight_format *format, problem *p) {
    size_t bits = an_encoding_bits(format->encoding);
    uint8_t codes[AN_PANEL * K], steps[AN_PANEL * K], *panel = allocate(an_panel_bytes(format, K));
    random_codes(set, bits, codes, steps);
    for (size_t start = 0; start < K; start += format->group) {
        uint8_t *group = panel + an_panel_bytes(format, start);
        for (size_t n = 0; n < AN_PANEL; n++) {
            double scale = put_scale(format->scale_type, group, n);
            double bias =
                format->affine ? put_scale(format->scale_type, group, AN_PANEL + n) : -scale * (1 << (bits - 1));
            for (size_t k = start; k < start + format->group; k++) p->weights[n][k] = scale * codes[n * K + k] + bias;
        }
        for (size_t k = 0; k < format->group; k += AN_UNIT)
            set->pack->pack_unit(group + an_group_header(format) + k * 4 * bits, steps + (start + k) * AN_PANEL, bits);
    }
    return panel;
}

static double product(const problem *p, size_t row, size_t n, double *size) {
    double sum = 0;
    *size = 0;
    for (size_t k = 0; k < K; k++) {
        sum += p->weights[n][k] * p->x[row][k];
        *size += fabs(p->weights[n][k] * p->x[row][k]);
    }
    return sum;
}

/* Activations that int8 holds exactly leave no room for error. Rows 0 and 1 are the extremes, where sums could
 * saturate. */
static void check_format(const an_kernels *set, an_weight_format format, problem *p) {
    uint8_t *panel = random_panel(set, &format, p);
    for (size_t row = 0; row < ROWS; row++)
        for (size_t k = 0; k < K; k++) {
            int level = row == 1 ? -127 : row == 0 || k % AN_UNIT == 7 ? 127 : (int)(random_bits() % 255) - 127;
            p->x[row][k] = ldexpf((float)level, -(int)(k / format.x_group % 3));
        }
    multiply(set, &format, panel, NULL, (float *)p->x, ROWS, K, 1, false, (float *)p->out);
    size_t wrong = 0;
    float looked_up[K];
    for (size_t n = 0; n < AN_PANEL; n++) {
        double size;
        for (size_t row = 0; row < ROWS; row++) {
            double sum = product(p, row, n, &size);
            wrong += !(fabs(p->out[row][n] - sum) <= 2e-6 * size);
        }
        an_panel_row(&format, panel, NULL, n, K, looked_up);
        for (size_t k = 0; k < K; k++) wrong += !(fabs(looked_up[k] - p->weights[n][k]) < 1e-6);
    }
    check(wrong == 0, "encoding %d, group %zu, affine %d: %zu results are wrong", format.encoding, format.group,
          format.affine, wrong);
    check_every_tile(set, &format, panel, NULL, (float *)p->x, ROWS, K, (float *)p->out);
    free(panel);
}

static uint8_t *quantize(const an_kernels *set, const an_weight_format *format, size_t tries, problem *p,
                         float *squares) {
    float *rows = allocate(sizeof(float[AN_PANEL][K]));
    uint8_t *plain = allocate(sizeof(float[AN_PANEL][K])), *panel = allocate(an_panel_bytes(format, K));
    for (size_t i = 0; i < AN_PANEL * K; i++) {
        rows[i] = i < K ? 0 : random_float();
        p->weights[i / K][i % K] = rows[i];
    }
    set->pack->interleave(plain, (uint8_t *)rows, K * sizeof(float), K);
    set->pack->quantize(format, panel, AN_W_F32, plain, NULL, K, tries, squares);
    free(rows);
    free(plain);
    return panel;
}

/* The lengths that quantising reports are true, the error is what the width allows, and the head's bound holds. */
static void check_rotated(const an_kernels *set, an_encoding encoding, size_t tries, problem *p) {
    size_t group = AN_ROTATED;
    an_weight_format format = {
        .encoding = encoding, .scale_type = AN_W_BF16, .group = group, .x_group = group, .rotated = true};
    float squares[2 * AN_PANEL], restored[K];
    uint8_t *panel = quantize(set, &format, tries, p, squares);
    for (size_t k = 0; k < K; k++) p->x[0][k] = random_float() * (k == 5 ? 300.0F : 1);
    an_q8_row encoded[2];
    an_squared_lengths x = set->integer->encode(&format, (uint8_t *)encoded, sizeof *encoded, p->x[0], K, K);
    multiply(set, &format, panel, NULL, p->x[0], 1, K, 1, false, p->out[0]);
    size_t wrong = !(x.error < 1e-4 * x.length);
    for (size_t n = 0; n < AN_PANEL; n++) {
        double error = 0, length = 0, size;
        an_panel_row(&format, panel, NULL, n, K, restored);
        for (size_t k = 0; k < K; k++) {
            error += pow(restored[k] - p->weights[n][k], 2) / (double)group;
            length += pow(p->weights[n][k], 2) / (double)group;
        }
        wrong += !(fabs(squares[n] - error) <= 1e-3 * error && fabs(squares[AN_PANEL + n] - length) <= 1e-4 * length);
        wrong += !(sqrt(error) <= ldexp(2, -(int)an_encoding_bits(encoding)) * sqrt(length));
        double bound = sqrt(error * x.length) + (sqrt(length) + sqrt(error)) * sqrtf(x.error);
        wrong += !(fabs(p->out[0][n] - product(p, 0, n, &size)) <= bound);
    }
    check(wrong == 0, "quantising to encoding %d in groups of %zu: %zu faults", encoding, group, wrong);
    p->x[0][77] = encoding == AN_W_Q8 ? NAN : INFINITY;
    multiply(set, &format, panel, NULL, p->x[0], 1, K, 1, false, p->out[0]);
    check(isnan(p->out[0][3]), "an input that is not finite must show in the result");
    free(panel);
}

static void check_split(const an_kernels *set) {
    an_weight_format format = {.encoding = AN_W_Q4, .group = 64, .x_group = 64, .affine = true, .split = true};
    float x[64];
    an_q8_row rows[2];
    for (size_t k = 0; k < 64; k++) x[k] = k == 9 ? 1000 : random_float();
    set->integer->encode(&format, (uint8_t *)rows, sizeof rows, x, 64, 64);
    double worst = 0;
    for (size_t k = 0; k < 64; k++)
        worst =
            fmax(worst, fabs((double)rows[0].scale[0] * rows[0].q[k] + (double)rows[1].scale[0] * rows[1].q[k] - x[k]));
    check(worst < 1000 * 0x1p-15, "split activations are %g out", worst);
}

void test_integer(const an_kernels *set) {
    problem *p = allocate(sizeof *p);
    check_split(set);
    for (an_encoding encoding = AN_W_Q2; encoding <= AN_W_Q8; encoding++) {
        an_weight_format stored = {.encoding = encoding, .scale_type = encoding % 3, .x_group = 32, .affine = true};
        stored.group = (size_t)32 << (encoding + 1) % 3;
        check_format(set, stored, p);
        check_format(set, (an_weight_format){.encoding = encoding, .scale_type = AN_W_BF16, .group = 64, .x_group = 64},
                     p);
    }
    check_rotated(set, AN_W_Q8, 1, p);
    check_rotated(set, AN_W_Q6, 1, p);
    check_rotated(set, AN_W_Q5, 6, p);
    check_rotated(set, AN_W_Q4, 6, p);
    free(p);
}
