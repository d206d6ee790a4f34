#include "hub/digest.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/assert.h"
#include "base/file.h"

#ifdef __APPLE__
#include <CommonCrypto/CommonDigest.h>

typedef struct {
    bool git;
    CC_SHA1_CTX sha1;
    CC_SHA256_CTX sha256;
} hasher;

static bool hasher_start(hasher *hash, bool git) {
    hash->git = git;
    return git ? CC_SHA1_Init(&hash->sha1) : CC_SHA256_Init(&hash->sha256);
}

static bool hasher_add(hasher *hash, const void *bytes, size_t size) {
    return hash->git ? CC_SHA1_Update(&hash->sha1, bytes, (CC_LONG)size)
                     : CC_SHA256_Update(&hash->sha256, bytes, (CC_LONG)size);
}

static bool hasher_finish(hasher *hash, unsigned char *digest) {
    return hash->git ? CC_SHA1_Final(digest, &hash->sha1) : CC_SHA256_Final(digest, &hash->sha256);
}

#else
#include <openssl/evp.h>

typedef struct {
    EVP_MD_CTX *context;
} hasher;

static bool hasher_start(hasher *hash, bool git) {
    hash->context = EVP_MD_CTX_new();
    if (hash->context && EVP_DigestInit_ex(hash->context, git ? EVP_sha1() : EVP_sha256(), NULL)) return true;
    EVP_MD_CTX_free(hash->context);
    return false;
}

static bool hasher_add(hasher *hash, const void *bytes, size_t size) {
    return EVP_DigestUpdate(hash->context, bytes, size);
}

static bool hasher_finish(hasher *hash, unsigned char *digest) {
    bool done = EVP_DigestFinal_ex(hash->context, digest, NULL);
    EVP_MD_CTX_free(hash->context);
    return done;
}
#endif

static an_code hash_file(const an_file *file, bool git, unsigned char *digest, an_error *error) {
    hasher hash;
    if (!hasher_start(&hash, git)) return an_fail(error, ANNEAL_UNAVAILABLE, "the system's hash library did not start");
    char block[1 << 16];
    /* Git hashes a header first, its closing zero included. */
    int header = snprintf(block, sizeof block, "blob %" PRIu64, file->size);
    bool hashed = !git || hasher_add(&hash, block, (size_t)header + 1);
    an_code code = ANNEAL_OK;
    for (uint64_t at = 0; at < file->size && hashed && code == ANNEAL_OK; at += sizeof block) {
        size_t size = an_min(file->size - at, sizeof block);
        code = an_file_read(file, at, block, size, error);
        hashed = hasher_add(&hash, block, size);
    }
    if (!hasher_finish(&hash, digest) || !hashed) return an_fail(error, ANNEAL_IO, "%s: hashing failed", file->path);
    return code;
}

static an_sha256 spell(const unsigned char *digest) {
    an_sha256 hex;
    for (size_t i = 0; i < AN_HUB_SHA256 / 2; i++) (void)snprintf(hex.text + 2 * i, 3, "%02x", digest[i]);
    return hex;
}

an_code an_digest_parts(const an_digest_part *parts, size_t count, an_sha256 *out, an_error *error) {
    enum { BLOCK = 1 << 20 }; /* CommonCrypto counts in 32 bits */
    hasher hash;
    if (!hasher_start(&hash, false))
        return an_fail(error, ANNEAL_UNAVAILABLE, "the system's hash library did not start");
    bool hashed = true;
    for (const an_digest_part *part = parts; part < parts + count; part++) {
        hashed &= hasher_add(&hash, &part->size, sizeof part->size);
        for (size_t at = 0; at < part->size; at += BLOCK)
            hashed &= hasher_add(&hash, (const char *)part->bytes + at, an_min(BLOCK, part->size - at));
    }
    unsigned char digest[AN_HUB_SHA256 / 2];
    if (!hasher_finish(&hash, digest) || !hashed) return an_fail(error, ANNEAL_UNAVAILABLE, "hashing failed");
    *out = spell(digest);
    return ANNEAL_OK;
}

an_code an_hub_check_digest(const char *path, const char *tag, bool *matches, an_error *error) {
    AN_ASSERT(an_hub_is_hex(tag, AN_HUB_COMMIT) || an_hub_is_hex(tag, AN_HUB_SHA256));
    an_file *file;
    AN_TRY(an_file_open(path, &file, error));
    unsigned char digest[AN_HUB_SHA256 / 2] = {0};
    an_code code = hash_file(file, strlen(tag) == AN_HUB_COMMIT, digest, error);
    an_file_close(file);
    *matches = code == ANNEAL_OK && strncmp(spell(digest).text, tag, strlen(tag)) == 0;
    return code;
}
