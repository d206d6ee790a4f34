/* name.h: names from users and from the network become paths and addresses, so each is checked here first. */
#pragma once

#include "base/error.h"

enum { AN_HUB_NAME_PART = 96, AN_HUB_REVISION = 200, AN_HUB_COMMIT = 40, AN_HUB_SHA256 = 64 };

typedef struct {
    char owner[AN_HUB_NAME_PART + 1], model[AN_HUB_NAME_PART + 1];
    char revision[AN_HUB_REVISION + 1]; /* "main" unless given */
} an_hub_name;

/* Reads org/name[@revision]. */
an_code an_hub_name_parse(const char *text, an_hub_name *out, an_error *error);
/* Exactly `digits` lower-case hexadecimal digits. */
bool an_hub_is_hex(const char *text, size_t digits);
/* A safetensors file at the top of a repository. */
bool an_hub_is_shard(const char *text);
