/* base64.h: RFC 4648's standard alphabet, with padding. */
#pragma once

#include "base/memory.h"

void an_base64_encode(const void *bytes, size_t length, an_buffer *out);
/* `out` needs length / 4 * 3 bytes. Line breaks are passed over, since the base64 command writes them. */
an_code an_base64_decode(const char *text, size_t length, void *out, size_t *decoded, an_error *error);
