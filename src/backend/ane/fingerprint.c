#include "backend/ane/fingerprint.h"

#include <stdio.h>

#include "backend/ane/objc.h"

enum { DIGEST_BYTES = 32, PIECE_BYTES = 1 << 30 };

/* CommonCrypto's CC_SHA256. It counts in 32 bits, so long data is hashed in pieces. */
typedef uint8_t *sha256_function(const void *bytes, uint32_t length, uint8_t *digest);

/* For each piece, the digest becomes the hash of itself followed by the piece's hash. Empty data is one piece. */
static void chain(sha256_function *sha256, const an_buffer *data, uint8_t *digest) {
    const char *bytes = data->length ? data->data : "";
    size_t pieces = an_max(an_ceil_div(data->length, PIECE_BYTES), 1);
    for (size_t i = 0; i < pieces; i++) {
        size_t at = i * PIECE_BYTES;
        uint8_t pair[2 * DIGEST_BYTES];
        memcpy(pair, digest, DIGEST_BYTES);
        sha256(bytes + at, (uint32_t)an_min(data->length - at, PIECE_BYTES), pair + DIGEST_BYTES);
        sha256(pair, sizeof pair, digest);
    }
}

an_code an_ane_fingerprint_of(const an_buffer *text, const an_buffer *weights, an_ane_fingerprint *out,
                              an_error *error) {
    sha256_function *sha256;
    AN_TRY(an_library_load("/usr/lib/libSystem.B.dylib", &(an_library_symbol){"CC_SHA256", &sha256}, 1, error));
    uint8_t digest[DIGEST_BYTES] = {0};
    chain(sha256, text, digest);
    chain(sha256, weights, digest);
    for (size_t i = 0; i < DIGEST_BYTES; i++) (void)snprintf(out->text + 2 * i, 3, "%02x", digest[i]);
    return ANNEAL_OK;
}
