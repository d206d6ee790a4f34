/* digest.h: the hub names a file by a hash of its content: SHA-256 for a large one, and git's SHA-1 otherwise. */
#pragma once

#include "hub/name.h"

/* Whether the file has the hash `tag`, whose length says which kind it is. */
an_code an_hub_check_digest(const char *path, const char *tag, bool *matches, an_error *error);

typedef struct {
    const void *bytes;
    size_t size;
} an_digest_part;

typedef struct {
    char text[AN_HUB_SHA256 + 1];
} an_sha256;

/* The SHA-256 of each part's size and bytes, so that moving a boundary between parts changes it. */
an_code an_digest_parts(const an_digest_part *parts, size_t count, an_sha256 *out, an_error *error);
