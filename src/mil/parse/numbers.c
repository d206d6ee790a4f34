#include "mil/parse/numbers.h"

#include <stdio.h>
#include <stdlib.h>

#include "mil/parse/tokens.h"

enum { MOST_DIGITS = 800, LARGEST_EXPONENT = 100000 };

/* A number is its digits, with no point among them, times a power of 10; or of 2, if they are hexadecimal. */
typedef struct {
    unsigned base;
    char digits[MOST_DIGITS + 1];
    size_t count;
    uint64_t low; /* the digits' value, if they are few */
    long exponent;
} mantissa;

static unsigned digit_value(char c) {
    if (c >= '0' && c <= '9') return (unsigned)(c - '0');
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (unsigned)((c | 0x20) - 'a' + 10) : 16;
}

static const char *read_digits(const char *at, mantissa *m) {
    bool after_point = false;
    for (; m->count < MOST_DIGITS; at++) {
        unsigned digit = digit_value(*at);
        if (digit < m->base) {
            m->digits[m->count++] = *at;
            m->low = m->low * m->base + digit;
            if (after_point) m->exponent -= m->base == 16 ? 4 : 1;
        } else if (*at == '.' && !after_point) {
            after_point = true;
        } else {
            break;
        }
    }
    return at;
}

static const char *read_exponent(const char *at, mantissa *m) {
    if ((*at | 0x20) != (m->base == 16 ? 'p' : 'e')) return at;
    const char *digit = at + 1 + (at[1] == '-' || at[1] == '+');
    if (digit_value(*digit) > 9) return at;
    long exponent = 0;
    for (; digit_value(*digit) <= 9; digit++)
        if (exponent < LARGEST_EXPONENT) exponent = exponent * 10 + (long)digit_value(*digit);
    m->exponent += at[1] == '-' ? -exponent : exponent;
    return digit;
}

/* Few digits and a small exponent are two exact doubles, whose product or quotient is rounded once. */
static double value_of(mantissa *m) {
    static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                  1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    if (m->base == 16 && m->count <= 13) return ldexp((double)m->low, (int)m->exponent);
    if (m->base == 10 && m->count <= 15 && labs(m->exponent) <= 22)
        return m->exponent < 0 ? (double)m->low / tens[-m->exponent] : (double)m->low * tens[m->exponent];
    char text[MOST_DIGITS + 32];
    m->digits[m->count] = '\0';
    (void)snprintf(text, sizeof text, m->base == 16 ? "0x%sp%ld" : "%se%ld", m->digits, m->exponent);
    return strtod(text, NULL);
}

double an_parse_real(an_mil_parser *p) {
    double sign = *p->at == '-' ? -1 : 1;
    const char *at = p->at + (*p->at == '-' || *p->at == '+');
    if ((*at == 'i' || *at == 'n') && (strncmp(at, "inf", 3) == 0 || strncmp(at, "nan", 3) == 0)) {
        an_parse_move(p, at + 3);
        return *at == 'n' ? NAN : sign * INFINITY;
    }
    mantissa m; /* its digits are not zeroed, which would cost more than reading the number */
    m.base = at[0] == '0' && (at[1] | 0x20) == 'x' ? 16 : 10;
    m.count = m.low = 0;
    m.exponent = 0;
    at = read_exponent(read_digits(m.base == 16 ? at + 2 : at, &m), &m);
    if (m.count == 0) an_parse_wanted(p, "a number");
    if (m.count == MOST_DIGITS)
        an_parse_fail(p, an_parse_place(p), ANNEAL_LIMIT, "this number has %d digits or more", MOST_DIGITS);
    if (!an_parse_ok(p)) return 0;
    an_parse_move(p, at);
    return sign * value_of(&m);
}

uint64_t an_parse_integer(an_mil_parser *p, an_dtype dtype) {
    bool negative = *p->at == '-', overflows = false;
    const char *first = p->at + (negative || *p->at == '+'), *at = first;
    uint64_t magnitude = 0;
    for (; *at >= '0' && *at <= '9'; at++)
        overflows |= __builtin_mul_overflow(magnitude, 10, &magnitude) ||
                     __builtin_add_overflow(magnitude, (uint64_t)(*at - '0'), &magnitude);
    bool is_signed = an_dtype_is_signed(dtype);
    uint64_t most = UINT64_MAX >> (64 - an_dtype_bits(dtype) + is_signed);
    if (negative) most = is_signed ? most + 1 : 0;
    if (at == first)
        an_parse_wanted(p, "a whole number");
    else if (*at == '.' || (*at | 0x20) == 'e' || (*at | 0x20) == 'x')
        an_parse_fail(p, an_parse_place(p), ANNEAL_INVALID, "expected a whole number in decimal digits");
    else if (overflows || magnitude > most)
        an_parse_fail(p, an_parse_place(p), ANNEAL_INVALID, "%.*s does not fit %s",
                      (int)an_min((size_t)(at - p->at), 40), p->at, an_dtype_name(dtype));
    else
        an_parse_move(p, at);
    return negative ? -magnitude : magnitude;
}
