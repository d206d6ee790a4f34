#include "base/base64.h"

static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
enum { NO_DIGIT = 0xFF };

/* Four digits for up to three bytes. */
static inline void encode_group(const uint8_t *from, size_t count, char *to) {
    uint32_t group = (uint32_t)from[0] << 16 | (count > 1 ? (uint32_t)from[1] << 8 : 0) | (count > 2 ? from[2] : 0);
    to[0] = DIGITS[group >> 18];
    to[1] = DIGITS[group >> 12 & 63];
    to[2] = (char)(count > 1 ? DIGITS[group >> 6 & 63] : '=');
    to[3] = (char)(count > 2 ? DIGITS[group & 63] : '=');
}

void an_base64_encode(const void *bytes, size_t length, an_buffer *out) {
    enum { GROUPS = 1024 };
    char piece[4 * GROUPS];
    for (size_t at = 0; at < length; at += 3 * (size_t)GROUPS) {
        const uint8_t *from = (const uint8_t *)bytes + at;
        size_t count = an_min(length - at, 3 * (size_t)GROUPS), whole = count / 3;
        for (size_t i = 0; i < whole; i++) encode_group(from + 3 * i, 3, piece + 4 * i);
        if (count % 3) encode_group(from + 3 * whole, count % 3, piece + 4 * whole);
        an_buffer_add(out, piece, 4 * an_ceil_div(count, 3));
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
        digits++;
        if (digits < 4) continue;
        to[0] = (uint8_t)(group >> 16);
        to[1] = (uint8_t)(group >> 8);
        to[2] = (uint8_t)group;
        to += 3;
        digits = 0;
    }
    if (digits) return an_fail(error, ANNEAL_INVALID, "it is not base64: it is cut short, or lacks its padding");
    *decoded = (size_t)(to - (uint8_t *)out) - padding;
    return ANNEAL_OK;
}
