/* utf8.h: whether bytes are well-formed UTF-8. */
#pragma once

#include <stdbool.h>
#include <utf8proc.h>

static inline bool an_is_utf8(const char *bytes, size_t length) {
    for (size_t at = 0; at < length;) {
        int32_t point;
        utf8proc_ssize_t used = utf8proc_iterate((const uint8_t *)bytes + at, (utf8proc_ssize_t)(length - at), &point);
        if (used < 0) return false;
        at += (size_t)used;
    }
    return true;
}
