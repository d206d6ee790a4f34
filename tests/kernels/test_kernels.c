/* Every kernel set that this processor can run, against scalar references in double precision. */
#include <stdarg.h>
#include <stdio.h>

#include "base/cpu_features.h"
#include "kernels/check.h"

static const char *current = "layout";
static int passed, failed;

void check(bool holds, const char *format, ...) {
    if (holds) {
        passed++;
        return;
    }
    failed++;
    va_list arguments;
    va_start(arguments, format);
    printf("FAILED %s: ", current);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

uint32_t random_bits(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32);
}

float random_float(void) {
    double sum = 0;
    for (int i = 0; i < 3; i++) sum += random_bits() * 0x1p-31 - 1;
    return (float)sum;
}

void *allocate(size_t size) {
    void *memory = calloc(1, size);
    if (!memory) abort();
    return memory;
}

double decode(an_encoding type, uint32_t bits) {
    int fraction_bits = type == AN_W_F32 ? 23 : type == AN_W_F16 ? 10 : 7, exponent_bits = type == AN_W_F16 ? 5 : 8;
    int top = (1 << exponent_bits) - 1, exponent = (int)(bits >> fraction_bits) & top;
    double fraction = ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
    double size = exponent ? ldexp(1 + fraction, exponent - top / 2) : ldexp(fraction, 1 - top / 2);
    if (exponent == top) size = fraction != 0 ? NAN : INFINITY;
    return bits >> (fraction_bits + exponent_bits) & 1 ? -size : size;
}

uint16_t nearest_bf16(float number) {
    int exponent;
    double fraction = frexp(number, &exponent);
    float rounded = (float)ldexp(nearbyint(fraction * 256), exponent - 8);
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return (uint16_t)(bits >> 16);
}

static void test_halves(void) {
    size_t wrong = 0;
    for (uint32_t half = 0; half < 0x10000; half++) {
        double exact = decode(AN_W_F16, half);
        float widened = an_half_to_float((uint16_t)half);
        wrong += isnan(exact) ? !isnan(widened) : widened != exact || an_float_to_half(widened) != half;
        if ((half & 0x7FFF) >= 0x7BFF) continue;
        float tie = (float)((exact + decode(AN_W_F16, half + 1)) / 2);
        wrong += an_float_to_half(tie) != half + (half & 1);
    }
    check(wrong == 0, "%zu halves convert wrongly", wrong);
    check(an_float_to_half(65520) == 0x7C00 && an_float_to_half(65519) == 0x7BFF, "overflow to half");
}

static void test_choice(void) {
    check(strcmp(an_kernels_best(0)->name, "portable") == 0, "a plain processor gets the portable set");
#if defined(__x86_64__) && !defined(AN_NO_AVX512)
    unsigned intel = AN_CPU_AVX2 | AN_CPU_AVX512 | AN_CPU_VNNI | AN_CPU_BF16;
    check(strcmp(an_kernels_best(AN_CPU_AVX2)->name, "avx2") == 0, "AVX2");
    check(strcmp(an_kernels_best(intel)->name, "avx512-vnni") == 0, "slow BF16 is passed over");
    check(strcmp(an_kernels_best(intel | AN_CPU_FAST_BF16)->name, "avx512-bf16") == 0, "fast BF16 is taken");
#endif
}

int main(void) {
#ifdef AN_SIMDE
    unsigned features = ~0U;
#else
    unsigned features = an_cpu_features();
#endif
    test_halves();
    test_choice();
    for (size_t i = 0; an_kernels_at(i); i++) {
        const an_kernels *set = an_kernels_at(i);
        bool runs = !(set->needs & ~features);
        printf("%s: %s\n", set->name, runs ? "checking" : "this processor cannot run it");
        if (!runs) continue;
        current = set->name;
        test_dense(set);
        test_integer(set);
        test_rows(set);
        test_tensor(set);
    }
    printf("%d passed, %d failed\n", passed, failed);
    return failed != 0;
}
