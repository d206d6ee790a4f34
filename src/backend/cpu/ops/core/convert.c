#include "backend/cpu/ops/core/convert.h"

#include "base/assert.h"
#include "ir/ir.h"

static void widen_bf16(float *to, const char *from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint16_t high;
        memcpy(&high, from + 2 * i, sizeof high);
        memcpy(to + i, &(uint32_t){(uint32_t)high << 16}, sizeof *to);
    }
}

void an_convert_widen(const an_cpu_context *ctx, float *to, an_dtype dtype, const void *from, size_t count) {
    if (dtype == AN_FP16)
        for (size_t at = 0, part; (part = an_stretch(ctx->pace, at, count)); at += part)
            ctx->kernels->tensor->from_half(to + at, (const char *)from + 2 * at, part);
    else if (dtype == AN_BF16)
        for (size_t at = 0, part; (part = an_stretch(ctx->pace, at, count)); at += part)
            widen_bf16(to + at, (const char *)from + 2 * at, part);
    else if (an_dtype_bits(dtype) == 32)
        an_copy_bytes(ctx->pace, to, from, count * sizeof *to);
    else
        for (size_t i = 0; i < count && !an_stops_at(ctx->pace, i); i++)
            memcpy(to + i, &(int32_t){(int32_t)an_element_get(dtype, from, i)}, sizeof *to);
}

void an_convert_narrow(const an_cpu_context *ctx, void *to, an_dtype dtype, const float *from, size_t count) {
    AN_ASSERT(an_dtype_bits(dtype) == 8 || an_dtype_bits(dtype) == 16);
    size_t size = an_dtype_bits(dtype) / 8;
    size_t skipped = dtype == AN_BF16 ? 2 : 0; /* bf16 is the high bytes, and an integer the low ones */
    for (size_t at = 0, part; (part = an_stretch(ctx->pace, at, count)); at += part) {
        if (dtype == AN_FP16)
            ctx->kernels->row->to_half((uint16_t *)to + at, from + at, part);
        else
            for (size_t i = at; i < at + part; i++)
                memcpy((char *)to + i * size, (const char *)(from + i) + skipped, size);
    }
}

bool an_convert_fits_half(const an_cpu_context *ctx, const float *x, size_t count) {
    enum { PART = 1024 };
    uint16_t halves[PART];
    float back[PART];
    for (size_t at = 0; at < count && !an_stops_at(ctx->pace, at); at += PART) {
        size_t part = an_min(PART, count - at);
        ctx->kernels->row->to_half(halves, x + at, part);
        ctx->kernels->tensor->from_half(back, halves, part);
        for (size_t i = 0; i < part; i++)
            if (back[i] != x[at + i]) return false;
    }
    return true;
}

void an_convert_round_bf16(float *x, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, x + i, sizeof bits);
        bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
        bits = (is_nan ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000;
        memcpy(x + i, &bits, sizeof bits);
    }
}

void an_convert_round(const an_cpu_context *ctx, float *x, an_dtype dtype, size_t count) {
    bool wraps = an_dtype_is_short(dtype);
    if (dtype != AN_FP16 && dtype != AN_BF16 && !wraps) return;
    int32_t least = wraps ? (int32_t)an_dtype_least(dtype) : 0;
    int32_t mask = (1 << an_dtype_bits(dtype)) - 1;
    for (size_t at = 0, part; (part = an_stretch(ctx->pace, at, count)); at += part) {
        an_map_input operands[3] = {{x + at, false}, {&least, true}, {&mask, true}};
        if (dtype == AN_BF16)
            an_convert_round_bf16(x + at, part);
        else
            ctx->kernels->tensor->map(wraps ? AN_MAP_INT_WRAP : AN_MAP_COPY, x + at, operands, part, !wraps);
    }
}
