/* integer_pairs.h: integer.h's inner loop where bytes multiply only in pairs, into 16 bits that saturate. */

/* The sum of two products of an unsigned byte and an activation may not fit in 16 bits. It does fit if the weights are
 * signed and the activations are not, so each activation hands its sign to the weight. Flipping every bit is faster
 * than negating, but gives -w - 1. The products then fall short by the magnitudes of the negative activations, whose
 * sum the row keeps in `negatives`. */
INLINE void add_wide_unit(integer_sums *sums, const uint8_t *unit, const an_q8_row *x, size_t k, size_t rows) {
    AN_UNROLL
    for (size_t step = 0; step < 8; step++) {
        AN_UNROLL
        for (size_t r = 0; r < rows; r++) {
            vu q = vu_repeat(x[r].q + k + 4 * step);
            vu size = vb_abs(q);
            vu flip = vb_negative(q) ^ 0x80808080;
            __asm__("" : "+r"(unit)); /* a second load is free, and holding the codes for the next row spills sums */
            AN_UNROLL
            for (size_t v = 0; v < NV; v++)
                sums->at[r][v] =
                    vu_add_halves(sums->at[r][v], vb_pairs(size, vu_load(unit + step * 128 + v * VB) ^ flip));
        }
    }
}

/* Widening to 32 bits uses the multiplier too, so the sums of narrow codes stay in 16 bits for as many steps as are
 * sure to fit. */
INLINE void add_narrow_unit(integer_sums *sums, const uint8_t *unit, size_t bits, bool unpacked, const an_q8_row *x,
                            size_t k, size_t rows) {
    size_t run = bits <= 4 ? 8 : (size_t)128 >> bits; /* a step adds less than 2^(bits + 8) */
    integer_sums pairs;
    AN_UNROLL
    for (size_t step = 0; step < 8; step++) {
        vu held[INTEGER_ROWS];
        AN_UNROLL
        for (size_t r = 0; r < rows; r++) held[r] = vu_repeat(x[r].q + k + 4 * step);
        AN_UNROLL
        for (size_t v = 0; v < NV; v++) {
            vu codes = load_codes(unit, bits, unpacked, step, v);
            __asm__("" : "+x"(codes)); /* or gcc loads them again for each row */
            AN_UNROLL
            for (size_t r = 0; r < rows; r++) {
                vu more = vb_pairs(codes, held[r]);
                pairs.at[r][v] = step % run ? vu_add_16(pairs.at[r][v], more) : more;
                if (step % run == run - 1) sums->at[r][v] = vu_add_halves(sums->at[r][v], pairs.at[r][v]);
            }
        }
    }
}

INLINE void add_unit(integer_sums *sums, const uint8_t *unit, size_t bits, bool unpacked, const an_q8_row *x, size_t k,
                     size_t rows) {
    if (bits == 8)
        add_wide_unit(sums, unit, x, k, rows);
    else
        add_narrow_unit(sums, unit, bits, unpacked, x, k, rows);
}

INLINE vu peak_step(vu sums, vu factor) { return vu_add_16(sums, vb_pairs(sums, factor)); }
