#include "backend/ane/fingerprint.h"

#include <inttypes.h>
#include <stdio.h>

/* Not proof against an attacker; the check of every loaded program is what guards against a collision. */
an_ane_fingerprint an_ane_fingerprint_of(const an_ane_program *program) {
    uint64_t lanes[4] = {1, 2, 3, 4};
    for (const an_buffer *part = &program->text; part; part = part == &program->text ? &program->weights : NULL)
        for (size_t at = 0; at < part->length; at += sizeof lanes) {
            uint64_t words[4] = {0};
            memcpy(words, part->data + at, an_min(sizeof words, part->length - at));
            for (size_t i = 0; i < 4; i++) {
                lanes[i] = (lanes[i] ^ words[i]) * 0x9E3779B97F4A7C15U;
                lanes[i] = (lanes[i] ^ lanes[i] >> 32) + part->length;
            }
        }
    an_ane_fingerprint print;
    for (size_t i = 0; i < 4; i++) (void)snprintf(print.text + 16 * i, 17, "%016" PRIx64, lanes[i]);
    return print;
}
