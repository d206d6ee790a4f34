#include "kernels/check.h"

static float *random_row(size_t count, float size) {
    float *row = allocate(count * sizeof *row);
    for (size_t i = 0; i < count; i++) row[i] = random_float() * size;
    return row;
}

static bool near(double got, double exact, double size) {
    return fabs(got - exact) <= 1e-5 * fabs(exact) + 1e-6 * size;
}

#define CHECK_EACH(name, holds)                                                                                        \
    do {                                                                                                               \
        size_t wrong = 0;                                                                                              \
        for (size_t i = 0; i < count; i++) wrong += !(holds);                                                          \
        check(wrong == 0, name " of %zu: %zu are wrong", count, wrong);                                                \
    } while (0)

static void check_elementwise(const an_row_kernels *row, size_t count) {
    float *x = random_row(count, 8), *y = random_row(count, 1), *out = random_row(count, 1);
    x[0] = count % 2 ? -200 : 200;
    row->add(out, x, y, count);
    CHECK_EACH("add", out[i] == x[i] + y[i]);
    row->mul(out, x, y, count);
    CHECK_EACH("mul", out[i] == x[i] * y[i]);
    row->scale(out, x, 0.3F, count);
    CHECK_EACH("scale", out[i] == x[i] * 0.3F);
    row->swiglu(out, x, y, count);
    CHECK_EACH("swiglu", near(out[i], x[i] / (1 + exp(-(double)x[i])) * y[i], 1e-9));
    row->swiglu(out, x, NULL, count);
    CHECK_EACH("silu", near(out[i], x[i] / (1 + exp(-(double)x[i])), 1e-9));
    double squares = 0;
    for (size_t i = 0; i < count; i++) squares += (double)x[i] * x[i];
    row->rms_norm(out, x, y, 50, count);
    CHECK_EACH("rms_norm", near(out[i], x[i] / sqrt(squares / (double)count + 50) * y[i], 0));
    uint16_t *halves = allocate(count * sizeof *halves);
    row->to_half(halves, x, count);
    CHECK_EACH("to_half", halves[i] == an_float_to_half(x[i]));
    x[0] = 1e30F;
    row->rms_norm(out, x, y, 50, count);
    check(isnan(out[0]), "a norm that overflows must show it");
    free(x);
    free(y);
    free(out);
    free(halves);
}

static void check_rope(const an_row_kernels *row, size_t count) {
    float *x = random_row(2 * count, 1), *cos_sin = random_row(2 * count, 1), *out = random_row(2 * count, 1);
    row->rope(out, x, cos_sin, count);
    CHECK_EACH("rope",
               near(out[i], (double)x[i] * cos_sin[i] - (double)x[count + i] * cos_sin[count + i], 1) &&
                   near(out[count + i], (double)x[count + i] * cos_sin[i] + (double)x[i] * cos_sin[count + i], 1));
    free(x);
    free(cos_sin);
    free(out);
}

/* Three segments, once merged, are one softmax. What lies past `valid` must not matter, NaN included. */
static void check_softmax(const an_row_kernels *row, size_t valid) {
    float value = 0;
    double total = 0, weighted = 0;
    an_softmax_state so_far = {-INFINITY, 0};
    for (size_t segment = 0; segment < 3; segment++) {
        float *scores = random_row(AN_SEGMENT, segment == 1 ? 5 : 3), *values = random_row(AN_SEGMENT, 1), sum = 0;
        for (size_t i = 0; i < AN_SEGMENT; i++) {
            if (i < valid) {
                total += exp2(scores[i]);
                weighted += exp2(scores[i]) * values[i];
            } else {
                scores[i] = NAN;
            }
        }
        an_softmax_state more = row->softmax_segment(scores, valid);
        for (size_t i = 0; i < AN_SEGMENT; i++) sum += scores[i] * values[i];
        row->softmax_merge(&so_far, &value, more, &sum, 1);
        free(scores);
        free(values);
    }
    check(near(value / so_far.total, weighted / total, 2), "softmax over %zu positions a segment", valid);
}

static void check_ceiling(const an_row_kernels *row) {
    float *estimates = random_row(AN_PANEL, 1), *bounds = random_row(2 * AN_PANEL, 1);
    double top = -INFINITY;
    for (size_t n = 0; n < AN_PANEL; n++) top = fmax(top, estimates[n] + 2.0 * bounds[n] + 0.5 * bounds[AN_PANEL + n]);
    check(near(row->ceiling(estimates, bounds, 2, 0.5F), top, 1), "ceiling");
    free(estimates);
    free(bounds);
}

void test_rows(const an_kernels *set) {
    static const size_t counts[] = {1, 3, 4, 8, 15, 16, 17, 40, 127, 128};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        check_elementwise(set->row, counts[i]);
        check_rope(set->row, counts[i]);
        check_softmax(set->row, counts[i]);
        check_ceiling(set->row);
    }
}
