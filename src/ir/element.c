#include "ir/element.h"

#include <math.h>
#include <string.h>

#include "kernels/layout.h"

static uint64_t get_bits(const uint8_t *bytes, size_t i, size_t width) {
    uint64_t bits = 0;
    switch (width) {
    case 8: return bytes[i];
    case 16: memcpy(&bits, bytes + 2 * i, 2); return bits;
    case 32: memcpy(&bits, bytes + 4 * i, 4); return bits;
    case 64: memcpy(&bits, bytes + 8 * i, 8); return bits;
    default: break;
    }
    size_t at = i * width / 8, shift = i * width % 8;
    bits = bytes[at] | (shift + width > 8 ? bytes[at + 1] << 8 : 0);
    return bits >> shift & ((1U << width) - 1);
}

static void set_bits(uint8_t *bytes, size_t i, size_t width, uint64_t bits) {
    switch (width) {
    case 8: bytes[i] = (uint8_t)bits; return;
    case 16: memcpy(bytes + 2 * i, &bits, 2); return;
    case 32: memcpy(bytes + 4 * i, &bits, 4); return;
    case 64: memcpy(bytes + 8 * i, &bits, 8); return;
    default: break;
    }
    size_t at = i * width / 8, shift = i * width % 8;
    unsigned mask = ((1U << width) - 1) << shift, placed = (unsigned)(bits << shift) & mask;
    bytes[at] = (uint8_t)((bytes[at] & ~mask) | placed);
    if (mask >> 8) bytes[at + 1] = (uint8_t)((bytes[at + 1] & ~(mask >> 8)) | placed >> 8);
}

double an_element_get(an_dtype dtype, const void *bytes, size_t i) {
    if (dtype == AN_FP32) return an_encoding_element(AN_W_F32, bytes, i);
    if (dtype == AN_FP16) return an_encoding_element(AN_W_F16, bytes, i);
    if (dtype == AN_BF16) return an_encoding_element(AN_W_BF16, bytes, i);
    size_t width = an_dtype_bits(dtype);
    uint64_t bits = get_bits(bytes, i, width);
    if (dtype == AN_BOOL) return bits != 0;
    if (!an_dtype_is_signed(dtype)) return (double)bits;
    int64_t sign = (int64_t)1 << (width - 1);
    return (double)(((int64_t)bits ^ sign) - sign);
}

/* Rounds toward zero to a float, and sets the last bit if that was inexact. Rounding the result to a narrower type then
 * gives what rounding `number` directly would. */
static uint32_t round_to_odd(double number) {
    float near = (float)number;
    uint32_t bits;
    memcpy(&bits, &near, sizeof bits);
    if (near == number || isnan(number)) return bits;
    return (bits - (fabsf(near) > fabs(number))) | 1;
}

static uint64_t float_bits(an_dtype dtype, double number) {
    float single = (float)number;
    uint32_t bits;
    if (dtype == AN_FP32) {
        memcpy(&bits, &single, sizeof bits);
        return bits;
    }
    bits = round_to_odd(number);
    if (dtype == AN_BF16) return isnan(number) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    memcpy(&single, &bits, sizeof single);
    return an_float_to_half(single);
}

/* Toward zero and modulo 2^64. What is not finite becomes 0. */
static uint64_t integer_bits(double number) {
    if (fabs(number) < 0x1p63) return (uint64_t)(int64_t)number;
    uint64_t magnitude = isfinite(number) ? (uint64_t)fmod(fabs(number), 0x1p64) : 0;
    return number < 0 ? -magnitude : magnitude;
}

void an_element_set(an_dtype dtype, void *bytes, size_t i, double number) {
    uint64_t bits = number != 0;
    if (dtype != AN_BOOL) bits = an_dtype_is_float(dtype) ? float_bits(dtype, number) : integer_bits(number);
    set_bits(bytes, i, an_dtype_bits(dtype), bits);
}
