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
    AN_ASSERT(words % VL == 0);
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
    AN_ASSERT(k % 2 == 0);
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
    AN_ASSERT(k % 4 == 0 && k <= AN_MAX_K);
    size_t count = 0;
    for (size_t first = 0; first < k * AN_PANEL; first += 128, to += 192) {
        if (!shrink_four(to, panel + 2 * first, base)) continue;
        for (size_t part = first; part < first + 128; part += VB / 2) {
            if (!vu_any((vu)((vb)(vu_load(panel + 2 * part) & 0x7F007F00) - base) & 0xF800F800)) continue;
            for (size_t i = part; i < part + VB / 2; i++) {
                uint8_t high = panel[2 * i + 1];
                if ((uint8_t)((high & 127) - base) > 7) {
                    an_patch *patch = &patches[count];
                    count++;
                    *patch = (an_patch)(i << 8 | high);
                }
            }
        }
    }
    patches[count] = AN_NO_PATCH;
    return count + 1;
}

INLINE void pack_plane(uint8_t *to, const uint8_t *steps, size_t bits, size_t plane) {
    if (!(bits & plane)) return;
    size_t done = bits & ~(2 * plane - 1), share = 8 / plane;
    uint32_t mask = ((1U << plane) - 1) * 0x01010101U;
    for (size_t row = 0; row < plane; row++)
        for (size_t at = 0; at < 128; at += VB) {
            vu bytes = vu_all(0);
            AN_UNROLL
            for (size_t i = 0; i < share; i++)
                bytes |= (vu_load(steps + (row * share + i) * 128 + at) >> done & mask) << i * plane;
            vu_store(to + (done + row) * 128 + at, bytes);
        }
}

KERNEL void pack_unit(uint8_t *to, const uint8_t *steps, size_t bits) {
    AN_ASSERT(bits >= 2 && bits <= 8);
    pack_plane(to, steps, bits, 8);
    pack_plane(to, steps, bits, 4);
    pack_plane(to, steps, bits, 2);
    pack_plane(to, steps, bits, 1);
}

/* Levels run from -zero to zero - 1. This gives the nearest one plus `zero` and ROUNDER, so that the low byte of the
 * result is the code. */
INLINE vf nearest_code(vf w, vf inverse, float zero) {
    return vf_min(vf_max(vf_fma(w, inverse, vf_all(ROUNDER + zero)), vf_all(ROUNDER)), vf_all(ROUNDER + 2 * zero - 1));
}

INLINE vf safe_inverse(vf scale) { return vf_select(vf_abs(scale) > 1e-37F, 1 / scale, vf_all(0)); }

/* `extreme`, the weight of largest magnitude, goes to the side that has one level more. Further tries clip it a little,
 * or stop short of the last level, and refit the scale by least squares. */
INLINE vf choose_scale(const vf *w, vf extreme, float zero, size_t tries) {
    vf plain = extreme / -zero, best = plain, best_gain = vf_all(0);
    if (tries <= 1) return (vf)vf_round_bf16(plain);
    for (size_t try = 0; try < tries; try++) {
        vf inverse = safe_inverse(plain) * ((zero - 0.75F + 2.5F * (float)try / (float)tries) / zero);
        vf agreement[2] = {vf_all(0), vf_all(0)}, energy[2] = {vf_all(1e-30F), vf_all(0)};
        for (size_t k = 0; k < AN_ROTATED; k += 2) {
            AN_UNROLL
            for (size_t i = 0; i < 2; i++) {
                vf level = nearest_code(w[k + i], inverse, zero) - (ROUNDER + zero);
                agreement[i] = vf_fma(level, w[k + i], agreement[i]);
                energy[i] = vf_fma(level, level, energy[i]);
            }
        }
        vf fitted = (agreement[0] + agreement[1]) / (energy[0] + energy[1]);
        vf gain = fitted * (agreement[0] + agreement[1]);
        best = vf_select(gain > best_gain, fitted, best);
        best_gain = vf_max(gain, best_gain);
    }
    return (vf)vf_round_bf16(best);
}

/* Gives vector v of one group its Hadamard transform, and returns each lane's weight of largest magnitude. The group is
 * taken as eight by eight, so that it passes through memory only twice. */
INLINE vf rotate_lanes(vf w[AN_ROTATED], an_encoding from, const uint8_t *group, const float *factors, size_t v) {
    vf eight[8], low = vf_all(0), high = vf_all(0);
    for (size_t k = 0; k < AN_ROTATED; k += 8) {
        AN_UNROLL
        for (size_t i = 0; i < 8; i++)
            eight[i] = panel_column(from, group + k * 4 * an_encoding_bits(from), i, v) * factors[k + i];
        hadamard_across(eight, 8);
        AN_UNROLL
        for (size_t i = 0; i < 8; i++) w[k + i] = eight[i];
    }
    for (size_t k = 0; k < 8; k++) {
        AN_UNROLL
        for (size_t i = 0; i < 8; i++) eight[i] = w[k + 8 * i];
        hadamard_across(eight, 8);
        AN_UNROLL
        for (size_t i = 0; i < 8; i++) {
            w[k + 8 * i] = eight[i];
            low = vf_min(low, eight[i]);
            high = vf_max(high, eight[i]);
        }
    }
    return vf_select(high > -low, high, low);
}

/* Writes vector v's codes as Q8's steps. */
INLINE void round_lanes(uint8_t *steps, const vf *w, vf scale, float zero, size_t v, float *squares) {
    vf inverse = safe_inverse(scale), error[2] = {vf_load(squares + v * VL), vf_all(0)};
    vf length[2] = {vf_load(squares + AN_PANEL + v * VL), vf_all(0)};
    for (size_t k = 0; k < AN_ROTATED; k += 4) {
        vu codes = vu_all(0);
        AN_UNROLL
        for (size_t i = 0; i < 4; i++) {
            vf code = nearest_code(w[k + i], inverse, zero);
            vf miss = vf_fma((ROUNDER + zero) - code, scale, w[k + i]);
            codes |= ((vu)code & 255) << 8 * i;
            error[i % 2] = vf_fma(miss, miss, error[i % 2]);
            length[i % 2] = vf_fma(w[k + i], w[k + i], length[i % 2]);
        }
        vu_store(steps + k / 4 * 128 + v * VB, codes);
    }
    vf_store(squares + v * VL, error[0] + error[1]);
    vf_store(squares + AN_PANEL + v * VL, length[0] + length[1]);
}

KERNEL void pack_quantize(const an_weight_format *format, uint8_t *to, an_encoding from, const uint8_t *panel,
                          const float *gains, size_t k, size_t tries, float squares[2 * AN_PANEL]) {
    AN_ASSERT(an_encoding_is_integer(format->encoding) && format->rotated && !format->affine);
    AN_ASSERT(format->group == AN_ROTATED && format->scale_type == AN_W_BF16);
    AN_ASSERT(from == AN_W_F32 || from == AN_W_F16 || from == AN_W_BF16);
    AN_ASSERT(k % AN_ROTATED == 0);
    size_t bits = an_encoding_bits(format->encoding);
    float zero = (float)(1 << (bits - 1));
    memset(squares, 0, sizeof(float[2 * AN_PANEL]));
    for (size_t start = 0; start < k; start += AN_ROTATED, panel += AN_ROTATED * 4 * an_encoding_bits(from)) {
        _Alignas(64) uint8_t steps[AN_ROTATED * AN_PANEL];
        float factors[AN_ROTATED]; /* the transform, done on both sides, multiplies the product by its size */
        for (size_t i = 0; i < AN_ROTATED; i++) factors[i] = (gains ? gains[start + i] : 1) / AN_ROTATED;
        for (size_t v = 0; v < NV; v++) {
            vf w[AN_ROTATED];
            vf extreme = from == AN_W_BF16 ? rotate_lanes(w, AN_W_BF16, panel, factors, v)
                                           : rotate_lanes(w, from, panel, factors, v);
            vf scale = choose_scale(w, extreme, zero, tries);
            vu_store_16(to + v * VB / 2, (vu)scale >> 16);
            round_lanes(steps, w, scale, zero, v, squares);
        }
        to += an_group_header(format);
        for (size_t i = 0; i < AN_ROTATED; i += AN_UNIT, to += 128 * bits) pack_unit(to, steps + i * AN_PANEL, bits);
    }
}

const an_pack_kernels PACK_NAME = {
    .interleave = pack_interleave,
    .split_pairs = pack_split_pairs,
    .shrink = pack_shrink,
    .pack_unit = pack_unit,
    .quantize = pack_quantize,
};
