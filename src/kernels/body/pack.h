/* pack.h: weights into the layouts of layout.h, at load. Define PACK_NAME to instantiate it. */

/* A perfect shuffle, done log2(VL) times, transposes a square. */
INLINE void transpose(vu square[VL]) {
    AN_UNROLL
    for (size_t level = 0; level < 4; level++) {
        if (1U << level >= VL) break;
        vu next[VL];
        AN_UNROLL
        for (size_t i = 0; i < VL; i++) next[i] = vu_zip(square[i / 2], square[i / 2 + VL / 2], i % 2);
        AN_UNROLL
        for (size_t i = 0; i < VL; i++) square[i] = next[i];
    }
}

KERNEL void pack_interleave(uint8_t *to, const uint8_t *rows, size_t stride, size_t words) {
    for (size_t word = 0; word < words; word += VL)
        for (size_t v = 0; v < NV; v++) {
            vu square[VL];
            AN_UNROLL
            for (size_t i = 0; i < VL; i++) square[i] = vu_load(rows + (v * VL + i) * stride + word * 4);
            transpose(square);
            AN_UNROLL
            for (size_t i = 0; i < VL; i++) vu_store(to + (word + i) * 128 + v * VB, square[i]);
        }
}

KERNEL void pack_split_pairs(uint8_t *panel, size_t k) {
    for (uint8_t *line = panel; line < panel + k * 64; line += 128) {
        vu pairs[NV];
        for (size_t v = 0; v < NV; v++) pairs[v] = vu_load(line + v * VB);
        for (size_t v = 0; v < NV; v++) {
            vu_store_16(line + v * VB / 2, pairs[v] & 0xFFFF);
            vu_store_16(line + 64 + v * VB / 2, pairs[v] >> 16);
        }
    }
}

/* Four columns. Gives whether any weight lies outside the window. */
INLINE bool shrink_four(uint8_t *to, const uint8_t *from, uint8_t base) {
    vu outside = vu_all(0);
    for (size_t at = 0; at < 64; at += VB) {
        vu codes = vu_all(0);
        AN_UNROLL
        for (size_t pair = 0; pair < 2; pair++) {
            vu a = vu_load(from + pair * 128 + at), b = vu_load(from + pair * 128 + 64 + at);
            vu high = vb_unzip(a, b, true), step = (vu)((vb)(high & 0x7F7F7F7F) - base);
            vu_store(to + pair * 64 + at, vb_unzip(a, b, false));
            codes |= ((step & 0x07070707) | (high >> 4 & 0x08080808)) << 4 * pair;
            outside |= step & 0xF8F8F8F8;
        }
        vu_store(to + 128 + at, codes);
    }
    return vu_any(outside);
}

KERNEL size_t pack_shrink(uint8_t *to, const uint8_t *panel, size_t k, uint8_t base, an_patch *patches) {
    size_t count = 0;
    for (size_t first = 0; first < k * AN_PANEL; first += 128, to += 192) {
        if (!shrink_four(to, panel + 2 * first, base)) continue;
        for (size_t i = first; i < first + 128; i++) {
            uint8_t high = panel[2 * i + 1];
            if ((uint8_t)((high & 127) - base) > 7) patches[count++] = (an_patch)(i << 8 | high);
        }
    }
    patches[count] = AN_NO_PATCH;
    return count + 1;
}

INLINE void pack_plane(uint8_t *to, const uint8_t *steps, size_t bits, size_t plane) {
    size_t done = bits & ~(2 * plane - 1), share = 8 / plane;
    uint32_t mask = ((1U << plane) - 1) * 0x01010101U;
    for (size_t row = 0; bits & plane && row < plane; row++)
        for (size_t at = 0; at < 128; at += VB) {
            vu bytes = vu_all(0);
            AN_UNROLL
            for (size_t i = 0; i < share; i++)
                bytes |= (vu_load(steps + (row * share + i) * 128 + at) >> done & mask) << i * plane;
            vu_store(to + (done + row) * 128 + at, bytes);
        }
}

KERNEL void pack_unit(uint8_t *to, const uint8_t *steps, size_t bits) {
    pack_plane(to, steps, bits, 8);
    pack_plane(to, steps, bits, 4);
    pack_plane(to, steps, bits, 2);
    pack_plane(to, steps, bits, 1);
}

/* Levels run from -zero to zero - 1. */
INLINE vf nearest_level(vf w, vf inverse, float zero) {
    return vf_min(vf_max(vf_round(w * inverse), vf_all(-zero)), vf_all(zero - 1));
}

INLINE vf safe_inverse(vf scale) { return vf_select(vf_abs(scale) > 1e-37F, 1 / scale, vf_all(0)); }

/* The weight of largest magnitude goes to the side that has one level more. Further tries clip it a little, or stop
 * short of the last level, and refit the scale by least squares. */
INLINE vf choose_scale(const vf *w, size_t count, float zero, size_t tries) {
    vf low = w[0], high = w[0];
    for (size_t i = 1; i < count; i++) low = vf_min(low, w[i]), high = vf_max(high, w[i]);
    vf plain = vf_select(high > -low, high, low) / -zero, best = plain, best_gain = vf_all(0);
    for (size_t try = 0; tries > 1 && try < tries; try++) {
        vf inverse = safe_inverse(plain) * ((zero - 0.75F + 2.5F * (float)try / (float)tries) / zero);
        vf agreement = vf_all(0), energy = vf_all(1e-30F);
        for (size_t i = 0; i < count; i++) {
            vf level = nearest_level(w[i], inverse, zero);
            agreement = vf_fma(level, w[i], agreement);
            energy = vf_fma(level, level, energy);
        }
        vf fitted = agreement / energy, gain = fitted * agreement;
        best = vf_select(gain > best_gain, fitted, best);
        best_gain = vf_max(gain, best_gain);
    }
    return (vf)vf_round_bf16(best);
}

/* Vector v of one group: writes its scales, and its codes as Q8's steps. */
INLINE void quantize_lanes(const an_format *format, uint8_t *scales, uint8_t *steps, const vf *w, size_t v,
                           size_t tries, float *squares) {
    float zero = (float)(1 << (an_encoding_bits(format->encoding) - 1));
    vf scale = choose_scale(w, format->group, zero, tries), inverse = safe_inverse(scale);
    vf error = vf_load(squares + v * VL), length = vf_load(squares + AN_PANEL + v * VL);
    vu_store_16(scales + v * VB / 2, (vu)scale >> 16);
    for (size_t k = 0; k < format->group; k += 4) {
        vu codes = vu_all(0);
        AN_UNROLL
        for (size_t i = 0; i < 4; i++) {
            vf level = nearest_level(w[k + i], inverse, zero), miss = vf_fma(-level, scale, w[k + i]);
            codes |= vu_from_whole(level + zero) << 8 * i;
            error = vf_fma(miss, miss, error);
            length = vf_fma(w[k + i], w[k + i], length);
        }
        vu_store(steps + k / 4 * 128 + v * VB, codes);
    }
    vf_store(squares + v * VL, error);
    vf_store(squares + AN_PANEL + v * VL, length);
}

KERNEL void pack_quantize(const an_format *format, uint8_t *to, an_encoding from, const uint8_t *panel, size_t k,
                          size_t tries, float squares[2 * AN_PANEL]) {
    size_t group = format->group, bits = an_encoding_bits(format->encoding);
    float factor =
        format->rotated ? 1 / (float)group : 1; /* the transform, done on both sides, multiplies by the group */
    memset(squares, 0, sizeof(float[2 * AN_PANEL]));
    for (size_t start = 0; start < k; start += group) {
        _Alignas(64) uint8_t steps[AN_MAX_ROTATED * AN_PANEL];
        for (size_t v = 0; v < NV; v++) {
            vf w[AN_MAX_ROTATED];
            for (size_t i = 0; i < group; i++) w[i] = panel_column(from, panel, start + i, v) * factor;
            if (format->rotated) hadamard_across(w, group);
            quantize_lanes(format, to, steps, w, v, tries, squares);
        }
        to += an_group_header(format);
        for (size_t i = 0; i < group; i += AN_UNIT, to += 128 * bits) pack_unit(to, steps + i * AN_PANEL, bits);
    }
}

const an_pack_kernels PACK_NAME = {pack_interleave, pack_split_pairs, pack_shrink, pack_unit, pack_quantize};
