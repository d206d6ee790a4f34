/* number.c: the C library does the rounding, but only ever reads "DIGITSeEXPONENT", which has no decimal point. */
#include "text/jinja/number.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "text/jinja/text.h"

enum { DOUBLE_DIGITS = 17, MAX_DIGITS = 400 };

static bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

static double from_digits(const char *digits, long exponent) {
    char text[MAX_DIGITS + 32];
    (void)snprintf(text, sizeof text, "%se%ld", digits, exponent);
    return strtod(text, NULL);
}

/* Returns the power of ten of the first digit. */
static int shortest_digits(double magnitude, char digits[DOUBLE_DIGITS + 1]) {
    for (int count = 1;; count++) {
        char text[JINJA_NUMBER_SIZE];
        (void)snprintf(text, sizeof text, "%.*e", count - 1, magnitude);
        const char *at = text;
        int length = 0;
        for (; *at != 'e'; at++)
            if (is_digit(*at)) digits[length++] = *at;
        digits[length] = '\0';
        int exponent = (int)strtol(at + 1, NULL, 10);
        if (count == DOUBLE_DIGITS || from_digits(digits, exponent - count + 1) == magnitude) return exponent;
        /* At a power of two the gap above is the wider one, so the next number up may do where the nearest does not. */
        if (digits[count - 1] == '9') continue;
        digits[count - 1]++;
        if (from_digits(digits, exponent - count + 1) == magnitude) return exponent;
    }
}

void an_jinja_format_float(double number, char out[JINJA_NUMBER_SIZE]) {
    static const char zeros[] = "000000000000000";
    char digits[DOUBLE_DIGITS + 1] = "";
    int exponent = shortest_digits(fabs(number), digits), count = (int)strlen(digits);
    const char *sign = signbit(number) ? "-" : "";
    if (exponent < -4 || exponent >= 16)
        (void)snprintf(out, JINJA_NUMBER_SIZE, "%s%c%s%se%+03d", sign, digits[0], count > 1 ? "." : "", digits + 1,
                       exponent);
    else if (exponent < 0)
        (void)snprintf(out, JINJA_NUMBER_SIZE, "%s0.%.*s%s", sign, -exponent - 1, zeros, digits);
    else if (count <= exponent + 1)
        (void)snprintf(out, JINJA_NUMBER_SIZE, "%s%s%.*s.0", sign, digits, exponent + 1 - count, zeros);
    else
        (void)snprintf(out, JINJA_NUMBER_SIZE, "%s%.*s.%s", sign, exponent + 1, digits, digits + exponent + 1);
}

typedef struct {
    jinja_run *run;
    jinja_value string;
    size_t at;
} number_scanner;

static char peek(const number_scanner *scanner, size_t ahead) {
    if (scanner->at + ahead >= scanner->string.length) return '\0';
    return jinja_bytes(scanner->string)[scanner->at + ahead];
}

/* Adds digits, which underscores may group, to `out` and gives how many. */
static size_t scan_digits(number_scanner *scanner, char *out, size_t room) {
    size_t count = 0;
    while (is_digit(peek(scanner, 0)) && count < room) {
        out[count++] = peek(scanner, 0);
        scanner->at += peek(scanner, 1) == '_' && is_digit(peek(scanner, 2)) ? 2 : 1;
    }
    out[count] = '\0';
    if (is_digit(peek(scanner, 0))) an_jinja_fail(scanner->run, ANNEAL_UNSUPPORTED, "a number has too many digits");
    return count;
}

static bool scan_exponent(number_scanner *scanner, long *exponent) {
    char sign = peek(scanner, 1), digits[8];
    size_t skip = sign == '+' || sign == '-' ? 2 : 1;
    if ((peek(scanner, 0) != 'e' && peek(scanner, 0) != 'E') || !is_digit(peek(scanner, skip))) return false;
    scanner->at += skip;
    scan_digits(scanner, digits, sizeof digits - 1);
    *exponent = strtol(digits, NULL, 10) * (sign == '-' ? -1 : 1);
    return true;
}

size_t an_jinja_scan_number(jinja_run *run, jinja_value string, bool integer_only, jinja_value *out) {
    number_scanner scanner = {run, string, 0};
    char digits[MAX_DIGITS + 1];
    size_t whole = scan_digits(&scanner, digits, MAX_DIGITS), fraction = 0;
    if (!whole) return 0;
    if (!integer_only && peek(&scanner, 0) == '.' && is_digit(peek(&scanner, 1))) {
        scanner.at++;
        fraction = scan_digits(&scanner, digits + whole, MAX_DIGITS - whole);
    }
    long exponent = 0;
    bool real = (!integer_only && scan_exponent(&scanner, &exponent)) || fraction;
    errno = 0;
    *out = real ? jinja_float(from_digits(digits, exponent - (long)fraction)) : jinja_int(strtoll(digits, NULL, 10));
    if (real ? isinf(out->real) : errno == ERANGE) *out = jinja_unsupported(run, "a number does not fit in 64 bits");
    return scanner.at;
}
