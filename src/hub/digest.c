#include "hub/digest.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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

an_code an_hub_check_digest(const char *path, const char *tag, bool *matches, an_error *error) {
    an_file *file;
    AN_TRY(an_file_open(path, &file, error));
    unsigned char digest[AN_HUB_SHA256 / 2] = {0};
    an_code code = hash_file(file, strlen(tag) == AN_HUB_COMMIT, digest, error);
    an_file_close(file);
    char hex[AN_HUB_SHA256 + 1];
    for (size_t i = 0; i < sizeof digest; i++) (void)snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    *matches = code == ANNEAL_OK && strncmp(hex, tag, strlen(tag)) == 0;
    return code;
}
