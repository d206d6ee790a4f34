#include "backend/cpu/weights/pack.h"

#include "base/assert.h"

enum { NARROW_TRIES = 6 };

/* The parts of the scratch memory. Only BF12 needs the last. */
enum { ROWS, PLAIN, PATCHES };

/* The inputs, padded for every format. */
static size_t padded_k(const an_matrix *matrix) { return an_round_up(matrix->k, AN_ROTATED); }

static size_t part_bytes(const an_matrix *matrix) { return padded_k(matrix) * AN_PANEL * sizeof(float) + 64; }

static uint8_t *part(const an_packer *packer, size_t which) {
    return packer->scratch + which * part_bytes(packer->matrix);
}

size_t an_pack_scratch_bytes(const an_matrix *matrix) {
    return part_bytes(matrix) * (matrix->format.encoding == AN_W_BF12 ? PATCHES + 1 : PATCHES);
}

/* One panel's rows of `size` bytes, put `stride` apart and padded with zeros. */
static an_code read_rows(const an_packer *packer, const an_data *data, size_t panel, size_t size, uint8_t *to,
                         size_t stride, an_error *error) {
    size_t first = panel * AN_PANEL;
    size_t rows = an_min(AN_PANEL, packer->matrix->outputs - first);
    AN_TRY(an_data_read_unchecked(data, first * size, to, rows * size, error));
    memset(to + rows * stride, 0, (AN_PANEL - rows) * stride);
    if (stride == size) return ANNEAL_OK;
    for (size_t row = rows; row-- > 0;) {
        memmove(to + row * stride, to + row * size, size);
        memset(to + row * stride + size, 0, stride - size);
    }
    return ANNEAL_OK;
}

static an_code read_elements(const an_packer *packer, size_t panel, uint8_t *to, an_error *error) {
    size_t bits = an_dtype_bits(packer->source->dtype);
    size_t size = an_ceil_div(packer->matrix->inputs * bits, 8);
    return read_rows(packer, &packer->source->elements, panel, size, to, padded_k(packer->matrix) * bits / 8, error);
}

/* ---- From codes ---- */

/* Scales or biases. `to` is their place in the first group. */
static an_code pack_scales(const an_packer *packer, const an_data *data, size_t panel, uint8_t *to, an_error *error) {
    const an_weight_format *format = &packer->matrix->format;
    size_t size = an_scale_bytes(format) / AN_PANEL;
    size_t groups = packer->matrix->k / format->group;
    uint8_t *rows = part(packer, ROWS);
    AN_TRY(read_rows(packer, data, panel, groups * size, rows, groups * size, error));
    for (size_t g = 0; g < groups; g++) {
        for (size_t n = 0; n < AN_PANEL; n++)
            for (size_t byte = 0; byte < size; byte++) to[n * size + byte] = rows[(n * groups + g) * size + byte];
        to += an_panel_bytes(format, format->group);
    }
    return ANNEAL_OK;
}

static an_code pack_codes(const an_packer *packer, size_t panel, an_error *error) {
    const an_matrix *matrix = packer->matrix;
    const an_weight_format *format = &matrix->format;
    size_t bits = an_encoding_bits(format->encoding);
    size_t k = padded_k(matrix);
    AN_ASSERT(an_encoding_is_integer(format->encoding) && !format->rotated &&
              bits == an_dtype_bits(packer->source->dtype));
    uint8_t *to = an_panel_weights(matrix, panel);
    uint8_t *rows = part(packer, ROWS);
    uint8_t *plain = part(packer, PLAIN);
    AN_TRY(pack_scales(packer, &packer->source->scales, panel, to, error));
    if (format->affine) AN_TRY(pack_scales(packer, &packer->source->biases, panel, to + an_scale_bytes(format), error));
    AN_TRY(read_elements(packer, panel, plain, error));
    an_codes_unpack(rows, plain, bits, AN_PANEL * k);
    if (an_dtype_is_signed(packer->source->dtype))
        for (size_t i = 0; i < AN_PANEL * k; i++) rows[i] ^= (uint8_t)(1U << (bits - 1));
    packer->kernels->interleave(plain, rows, k, k / 4);
    for (size_t column = 0; column < matrix->k; column += AN_UNIT) {
        if (column % format->group == 0) to += an_group_header(format);
        packer->kernels->pack_unit(to, plain + column * AN_PANEL, bits);
        to += AN_UNIT * AN_PANEL * bits / 8;
    }
    return ANNEAL_OK;
}

/* ---- From floats, which are first put in the plain layout of their own type ---- */

static void shrink_to_12_bits(an_packer *packer, size_t panel) {
    const an_matrix *matrix = packer->matrix;
    an_patch *patches = (an_patch *)part(packer, PATCHES);
    size_t count = packer->kernels->shrink(an_panel_weights(matrix, panel), part(packer, PLAIN), matrix->k,
                                           matrix->format.base, patches);
    an_panel_header *header = an_panel_start(matrix, panel);
    if (sizeof *header + count * sizeof *patches <= matrix->header) {
        memcpy(header->patches, patches, count * sizeof *patches);
    } else {
        packer->spill = patches;
        packer->spill_count = count;
    }
}

static an_code quantize(const an_packer *packer, size_t panel, an_encoding from, an_error *error) {
    const an_matrix *matrix = packer->matrix;
    float squares[2 * AN_PANEL];
    packer->kernels->quantize(&matrix->format, an_panel_weights(matrix, panel), from, part(packer, PLAIN), NULL,
                              matrix->k, matrix->format.encoding == AN_W_Q8 ? 1 : NARROW_TRIES, squares);
    for (size_t n = 0; n < AN_PANEL; n++)
        if (!isfinite(squares[AN_PANEL + n]))
            return an_fail(error, ANNEAL_INVALID, "%s: row %zu cannot be quantised: a weight is huge or not finite",
                           packer->source->name, panel * AN_PANEL + n);
    return ANNEAL_OK;
}

static void make_scan_copy(an_packer *packer, size_t panel, an_encoding from) {
    const an_matrix *scan = packer->matrix->scan;
    float *bounds = packer->matrix->bounds + panel * 2 * AN_PANEL;
    packer->kernels->quantize(&scan->format, an_panel_weights(scan, panel), from, part(packer, PLAIN),
                              packer->matrix->scan_gains, scan->k, 1, bounds);
    for (size_t i = 0; i < (size_t)2 * AN_PANEL; i++) {
        bounds[i] = sqrtf(bounds[i]) + AN_LEAST_LENGTH;
        if (!(bounds[i] < AN_MOST_LENGTH)) packer->unbounded = true;
    }
}

static an_code pack_floats(an_packer *packer, size_t panel, an_error *error) {
    const an_matrix *matrix = packer->matrix;
    an_encoding from = an_float_encoding(packer->source->dtype);
    size_t stride = padded_k(matrix) * an_encoding_bits(from) / 8;
    uint8_t *plain = part(packer, PLAIN);
    AN_TRY(read_elements(packer, panel, part(packer, ROWS), error));
    packer->kernels->interleave(plain, part(packer, ROWS), stride, stride / 4);
    if (from == AN_W_F16) packer->kernels->split_pairs(plain, padded_k(matrix));
    if (matrix->scan) make_scan_copy(packer, panel, from);
    if (an_encoding_is_integer(matrix->format.encoding)) return quantize(packer, panel, from, error);
    if (matrix->format.encoding == AN_W_BF12) {
        shrink_to_12_bits(packer, panel);
    } else {
        AN_ASSERT(matrix->format.encoding == from);
        memcpy(an_panel_weights(matrix, panel), plain, matrix->stride);
    }
    return ANNEAL_OK;
}

an_code an_pack_panel(an_packer *packer, size_t panel, an_error *error) {
    AN_ASSERT(panel < packer->matrix->panels);
    packer->spill_count = 0;
    return an_dtype_is_float(packer->source->dtype) ? pack_floats(packer, panel, error)
                                                    : pack_codes(packer, panel, error);
}

an_code an_pack_check_source(const an_pack_source *source, an_error *error) {
    AN_TRY(an_data_check_unchanged(&source->elements, error));
    AN_TRY(an_data_check_unchanged(&source->scales, error));
    return an_data_check_unchanged(&source->biases, error);
}
