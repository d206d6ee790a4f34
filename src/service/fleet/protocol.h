/* protocol.h: names on which a fleet's fronts and workers agree. docs/fleet.md lists the keys. */
#pragma once

#include "service/programs/program_types.h"

/* The files of scripts/, for an_redis_open. */
#define AN_FLEET_SCRIPT                                                                                                \
    (const char *[]) { "common.lua", "catalog.lua", "jobs.lua", "front.lua", "worker.lua", NULL }

/* The "op" of a chat's job, which is all that Redis stores of its order. The 1 is the pipe's version. */
#define AN_PIPED_OP "pipe-1"

static inline const char *an_catalog_key(an_catalog catalog) {
    return catalog == AN_CATALOG_MODELS ? "models" : "kernels";
}
