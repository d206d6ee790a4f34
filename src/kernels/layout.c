/* layout.c: the layouts read one number at a time, for embedding look-ups and for loading. */
#include "kernels/layout.h"

#include <math.h>
#include <string.h>

#include "base/assert.h"

static float from_bits(uint32_t bits) {
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static uint32_t to_bits(float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

float an_half_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7FFFU;
    if (rest >= 0x7C00) return from_bits(sign | 0x7F800000 | rest << 13);
    if (rest < 0x400) return from_bits(sign | to_bits((float)rest * 0x1p-24F));
    return from_bits(sign | ((rest << 13) + (112U << 23)));
}

uint16_t an_float_to_half(float number) {
    uint32_t sign = to_bits(number) >> 16 & 0x8000, rest = to_bits(number) & 0x7FFFFFFF;
    if (isnan(number)) return (uint16_t)(sign | 0x7E00);
    if (fabsf(number) >= 65520) return (uint16_t)(sign | 0x7C00);
    if (fabsf(number) < 0x1p-14F) return (uint16_t)(sign | (uint32_t)nearbyintf(fabsf(number) * 0x1p24F));
    return (uint16_t)(sign | (rest - (112U << 23) + 0xFFF + (rest >> 13 & 1)) >> 13);
}

float an_encoding_element(an_encoding type, const void *array, size_t i) {
    AN_ASSERT(type == AN_W_F32 || type == AN_W_F16 || type == AN_W_BF16);
    uint32_t bits = 0;
    if (type == AN_W_F32) {
        memcpy(&bits, (const char *)array + 4 * i, 4);
        return from_bits(bits);
    }
    memcpy(&bits, (const char *)array + 2 * i, 2);
    return type == AN_W_F16 ? an_half_to_float((uint16_t)bits) : from_bits(bits << 16);
}

static void bf12_row(uint8_t base, const uint8_t *panel, const an_patch *patch, size_t n, size_t count, float *out) {
    size_t lane = n % 16 / 4 * 16 + n / 16 * 8 + n % 4 * 2;
    for (size_t k = 0; k < count; k++) {
        const uint8_t *at = panel + k / 4 * 192 + lane + k % 2;
        size_t pair = k / 2 % 2;
        uint32_t code = at[128] >> 4 * pair & 15U, high = (code & 8) << 4 | (base + (code & 7));
        out[k] = from_bits(high << 24 | (uint32_t)at[64 * pair] << 16);
    }
    for (; *patch != AN_NO_PATCH; patch++) {
        size_t index = *patch >> 8, k = index / 64 * 2 + index % 2;
        if (index / 2 % AN_PANEL == n && k < count) out[k] = from_bits(*patch << 24 | (to_bits(out[k]) & 0xFFFFFF));
    }
}

static unsigned unit_code(const uint8_t *unit, size_t bits, size_t n, size_t k) {
    unsigned code = 0;
    for (size_t plane = 8, done = 0; plane; plane /= 2) {
        if (!(bits & plane)) continue;
        size_t bit = k / 4 * plane;
        code |= (unit[(done + bit / 8) * 128 + n * 4 + k % 4] >> bit % 8 & ((1U << plane) - 1)) << done;
        done += plane;
    }
    return code;
}

static void hadamard(float *x, size_t count) {
    for (size_t distance = 1; distance < count; distance *= 2)
        for (size_t i = 0; i < count; i++) {
            if (i & distance) continue;
            float a = x[i], b = x[i + distance];
            x[i] = a + b;
            x[i + distance] = a - b;
        }
}

static void group_row(const an_weight_format *format, const uint8_t *group, size_t n, float *out) {
    size_t bits = an_encoding_bits(format->encoding);
    float scale = an_encoding_element(format->scale_type, group, n);
    float bias = format->affine ? an_encoding_element(format->scale_type, group, AN_PANEL + n) : 0;
    int zero = format->affine ? 0 : 1 << (bits - 1);
    const uint8_t *units = group + an_group_header(format);
    for (size_t k = 0; k < format->group; k++)
        out[k] = scale * (float)((int)unit_code(units + k / AN_UNIT * 128 * bits, bits, n, k % AN_UNIT) - zero) + bias;
    if (format->rotated) hadamard(out, format->group);
}

void an_panel_row(const an_weight_format *format, const uint8_t *panel, const an_patch *patches, size_t n, size_t k,
                  float *out) {
    AN_ASSERT(n < AN_PANEL);
    AN_ASSERT(patches || format->encoding != AN_W_BF12);
    AN_ASSERT(!an_encoding_is_integer(format->encoding) || k % format->group == 0);
    an_encoding encoding = format->encoding;
    if (encoding == AN_W_BF12)
        bf12_row(format->base, panel, patches, n, k, out);
    else if (an_encoding_is_integer(encoding))
        for (size_t i = 0; i < k; i += format->group) group_row(format, panel + an_panel_bytes(format, i), n, out + i);
    else
        for (size_t i = 0; i < k; i++)
            out[i] = an_encoding_element(encoding, panel,
                                         encoding == AN_W_BF16 ? i / 2 * 64 + n * 2 + i % 2 : i * AN_PANEL + n);
}

/* Halves the fields three times over: one of 8 codes, two of 4, four of 2, eight of 1. */
static inline void spread(uint8_t *to, const uint8_t *stream, size_t bits, size_t count) {
    uint64_t four = ((uint64_t)1 << 4 * bits) - 1, two = (((uint64_t)1 << 2 * bits) - 1) * 0x100000001;
    uint64_t one = (((uint64_t)1 << bits) - 1) * 0x1000100010001;
    for (size_t i = 0; i < count; i += 8, stream += bits) {
        uint64_t word = 0;
        for (size_t byte = 0; byte < bits; byte++) word |= (uint64_t)stream[byte] << 8 * byte;
        word = (word & four) | word >> 4 * bits << 32;
        word = (word & two) | (word >> 2 * bits & two) << 16;
        word = (word & one) | (word >> bits & one) << 8;
        memcpy(to + i, &word, sizeof word);
    }
}

void an_codes_unpack(uint8_t *to, const uint8_t *stream, size_t bits, size_t count) {
    AN_ASSERT(bits >= 1 && bits <= 8 && count % 8 == 0);
    if (bits == 8)
        memcpy(to, stream, count);
    else if (bits == 4)
        spread(to, stream, 4, count); /* the usual width, with its shifts as constants */
    else
        spread(to, stream, bits, count);
}

uint8_t an_bf12_choose_base(const uint16_t *values, size_t count, size_t *outside) {
    size_t seen[128] = {0};
    for (size_t i = 0; i < count; i++) seen[values[i] >> 8 & 127]++;
    size_t best = 0, most = 0;
    for (size_t base = 0; base + 8 <= 128; base++) {
        size_t inside = 0;
        for (size_t i = 0; i < 8; i++) inside += seen[base + i];
        if (inside > most) {
            best = base;
            most = inside;
        }
    }
    *outside = count - most;
    return (uint8_t)best;
}
