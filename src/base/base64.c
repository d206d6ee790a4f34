#include "base/base64.h"

static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
enum { NO_DIGIT = 0xFF };

void an_base64_encode(const void *bytes, size_t length, an_buffer *out) {
    const uint8_t *from = bytes;
    char piece[4096];
    while (length) {
        size_t used = 0, taken = 0;
        for (; length && used < sizeof piece; used += 4, from += taken, length -= taken) {
            taken = an_min(length, 3);
            uint32_t group =
                (uint32_t)from[0] << 16 | (taken > 1 ? (uint32_t)from[1] << 8 : 0) | (taken > 2 ? from[2] : 0);
            for (size_t i = 0; i < 4; i++) piece[used + i] = DIGITS[group >> (18 - 6 * i) & 63];
        }
        if (taken < 3) memset(piece + used - (3 - taken), '=', 3 - taken);
        an_buffer_add(out, piece, used);
    }
}

an_code an_base64_decode(const char *text, size_t length, void *out, size_t *decoded, an_error *error) {
    uint8_t values[256], *to = out;
    memset(values, NO_DIGIT, sizeof values);
    for (uint8_t i = 0; i < 64; i++) values[(uint8_t)DIGITS[i]] = i;
    uint32_t group = 0;
    size_t digits = 0, padding = 0;
    for (size_t at = 0; at < length; at++) {
        uint8_t value = values[(uint8_t)text[at]];
        if (value == NO_DIGIT || padding) {
            if (text[at] == '\n' || text[at] == '\r') continue;
            if (text[at] != '=' || digits < 2)
                return an_fail(error, ANNEAL_INVALID, "it is not base64, at character %zu", at + 1);
            padding++;
            value = 0;
        }
        group = group << 6 | value;
        if (++digits < 4) continue;
        *to++ = (uint8_t)(group >> 16), *to++ = (uint8_t)(group >> 8), *to++ = (uint8_t)group;
        digits = 0;
    }
    if (digits) return an_fail(error, ANNEAL_INVALID, "it is not base64: it is cut short, or lacks its padding");
    *decoded = (size_t)(to - (uint8_t *)out) - padding;
    return ANNEAL_OK;
}
